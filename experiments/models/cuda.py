"""What training on a GPU adds to a loop: CUDA graphs, and an error that says what to do when memory runs out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from pape.errors import InputError

Step = Callable[[Tensor], None]
# Only PyTorch's own allocator raises OutOfMemoryError. The driver and cuBLAS say it in words.
_OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


@contextmanager
def running_on(device: torch.device, seed: int) -> Iterator[None]:
    """Seeded, and with the caller's random state put back afterwards."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    try:
        # A graph cannot be captured on the default stream.
        with torch.cuda.device(device), torch.random.fork_rng([device]), torch.cuda.stream(_stream(device)):
            torch.default_generator.manual_seed(seed)
            torch.cuda.manual_seed(seed)
            yield
    except RuntimeError as error:
        if not any(words in str(error) for words in _OUT_OF_MEMORY):
            raise
        raise InputError(
            f"The GPU {device} ran out of memory. Stop other programs that use it, lower "
            "model.ft_transformer.batch_size, or set model.ft_transformer.device=cpu."
        ) from error


_stream = cache(torch.cuda.Stream)  # cuBLAS keeps a workspace for each stream that it has met.


def graphed(step: Step) -> Step:
    """A step is some 300 small kernels, which take longer to launch than to run. A graph launches them at once.

    The first batch of each size runs as usual, which sets up the optimiser and the libraries. The second is captured.
    """
    batches: dict[int, Tensor] = {}
    graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def replay(batch: Tensor) -> None:
        size = len(batch)
        if size not in batches:
            batches[size] = batch.clone()
            return step(batch)
        if size not in graphs:
            graphs[size] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[size], stream=torch.cuda.current_stream()):
                step(batches[size])
        batches[size].copy_(batch)
        graphs[size].replay()

    return replay
