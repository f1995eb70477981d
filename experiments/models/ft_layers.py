"""Quicker equivalents of three of the FT-Transformer's layers. They keep its parameters and its function."""

import math

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class PackedDropout(nn.Dropout):
    """Each random draw serves four elements, with 16 bits each. On a CPU, PyTorch draws once for each."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        draws = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        is_kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= round((self.p - 0.5) * _LEVELS)
        # Scaling the mask instead would round the factor, in bfloat16.
        return (x * is_kept.to(x.dtype)).mul_(1 / (1 - self.p))


class OneQueryAttention(nn.Module):
    """The last block asks for one token alone. So its query is projected back, and no token's key or value is made."""

    def __init__(self, attention: nn.Module, n_heads: int) -> None:
        super().__init__()
        self.attention: nn.Module = attention
        self.n_heads = n_heads

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        layers = dict(self.attention.named_children())
        keys, values = (
            layers[name].get_parameter("weight").unflatten(0, (self.n_heads, -1)) for name in ("W_k", "W_v")
        )
        heads = layers["W_q"](query[:, 0]).unflatten(1, (self.n_heads, -1))
        # The keys' bias adds the same to every token's logit.
        logits = torch.einsum("bhd,hde->bhe", heads, keys) @ tokens.mT / math.sqrt(heads.shape[-1])
        shares = layers["dropout"](logits.softmax(dim=-1))
        bias = shares.sum(dim=-1, keepdim=True) * layers["W_v"].get_parameter("bias").view(self.n_heads, -1)
        mixed = (torch.einsum("bhe,hde->bhd", shares @ tokens, values) + bias).flatten(1)[:, None]
        return layers["W_out"](mixed) if self.n_heads > 1 else mixed


class SinglePrecision(nn.Sequential):
    """For the output layer. In bfloat16, the logits would take only a few hundred values."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


def speed_up(backbone: nn.Module, n_heads: int, device: torch.device) -> None:
    for parent in list(backbone.modules()) if device.type == "cpu" else []:
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Dropout):
                parent.add_module(name, PackedDropout(layer.p))
    *_, last = backbone.get_submodule("blocks").children()
    last.add_module("attention", OneQueryAttention(last.get_submodule("attention"), n_heads))
    backbone.add_module("output", SinglePrecision(*backbone.get_submodule("output").children()))


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than single precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: dict[str, object] = getattr(
        torch.cpu, "get_capabilities", dict
    )()  # An older PyTorch cannot say.
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
