"""The paper's FT-Transformer: Gorishniy et al. (2021), in the form and with the defaults of PyTorch Tabular 1.1."""

import math
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.1
_FEED_FORWARD_RATIO = 4
_SHARED_FRACTION = 0.25


class FTTransformer(nn.Module):
    """From standardised numbers and each category's code to two logits."""

    def __init__(
        self, n_numbers: int, n_levels: Sequence[int], width: int, n_blocks: int, n_heads: int
    ) -> None:
        super().__init__()
        self.tokenizer = FeatureTokenizer(n_numbers, n_levels, width)
        self.blocks = nn.ModuleList(Block(width, n_heads) for _ in range(n_blocks))
        self.head = nn.Linear(width, 2)
        nn.init.kaiming_normal_(self.head.weight, nonlinearity="relu")

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        tokens = self.tokenizer(numbers, codes)
        *inner, last = self.blocks
        for block in inner:
            tokens = block(tokens, tokens)
        cls = last(tokens[:, -1:], tokens)[:, 0]  # The head reads no other token.
        with torch.autocast(cls.device.type, enabled=False):  # In bfloat16, most logits would tie.
            return self.head(cls)


class FeatureTokenizer(nn.Module):
    """A token for each number, one for each category, and last the CLS token."""

    first_levels: Tensor

    def __init__(self, n_numbers: int, n_levels: Sequence[int], width: int) -> None:
        super().__init__()

        def tokens(count: int, columns: int = width) -> nn.Parameter:
            return nn.Parameter(torch.empty(count, columns).uniform_(-(width**-0.5), width**-0.5))

        self.normalise = nn.BatchNorm1d(n_numbers) if n_numbers else nn.Identity()
        self.slopes = tokens(n_numbers)
        self.levels = tokens(sum(n_levels))  # One table for all categories takes one look-up.
        self.shared = tokens(len(n_levels), int(_SHARED_FRACTION * width))
        self.biases = tokens(n_numbers + len(n_levels))
        self.cls = tokens(1)
        self.register_buffer("first_levels", torch.tensor([0, *accumulate(n_levels)])[:-1])
        self.dropout = Dropout(_DROPOUT)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        of_numbers = self.normalise(numbers)[..., None] * self.slopes
        of_codes = functional.embedding(codes + self.first_levels, self.levels)
        # The first part of a level's embedding gives way to one that its category shares (Huang et al., 2020).
        shared = self.shared.expand(len(codes), -1, -1)
        of_codes = torch.cat([shared, of_codes[..., shared.shape[-1] :]], dim=-1)
        features = self.dropout(torch.cat([of_numbers, of_codes], dim=1) + self.biases)
        return torch.cat([features, self.cls.expand(len(features), 1, -1)], dim=1)


class Block(nn.Module):
    """Attention, then a GEGLU (Shazeer, 2020). Each is added to the tokens, and the sum is normalised."""

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        hidden = _FEED_FORWARD_RATIO * width
        self.attention = Attention(width, n_heads)
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        self.first_norm, self.second_norm = (nn.LayerNorm(width) for _ in range(2))
        self.dropout = Dropout(_DROPOUT)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        attended = self.attention(queries, tokens)
        summed = self.first_norm(queries + self.dropout(attended))
        # Unlike the usual Transformer's, PyTorch Tabular's feed-forward part reads the attention, not the sum.
        hidden = self.dropout(functional.gelu(self.gate(attended)) * self.up(attended))
        return self.second_norm(summed + self.dropout(self.down(hidden)))


class Attention(nn.Module):
    """Each head is as wide as a token. So its four matrices multiply out to two, and no key or value is made."""

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, n_heads * width, bias=False) for _ in range(3))
        self.output = nn.Linear(n_heads * width, width)
        self.dropout = Dropout(_DROPOUT)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        n_rows, n_queries, width = queries.shape
        matrices = self.query.weight, self.key.weight, self.value.weight, self.output.weight.T
        query, key, value, output = (matrix.unflatten(0, (-1, width)) for matrix in matrices)
        query_key = (key.mT @ query).flatten(0, 1) / math.sqrt(width)
        value_output = (value.mT @ output).flatten(0, 1)

        heads = functional.linear(queries, query_key).view(n_rows, -1, width)
        shares = self.dropout((heads @ tokens.mT).softmax(dim=-1))
        return (shares @ tokens).view(n_rows, n_queries, -1) @ value_output + self.output.bias


class Dropout(nn.Dropout):
    """On a CPU, PyTorch draws a random number for each element. Here each draw serves four, with 16 bits each."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or not (self.training and self.p):
            return super().forward(x)
        draws = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        is_kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= round((self.p - 0.5) * 2**16)
        # Scaling the mask instead would round the factor, in bfloat16.
        return (x * is_kept.to(x.dtype)).mul_(1 / (1 - self.p))
