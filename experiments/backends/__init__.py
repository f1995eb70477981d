"""Where a sweep's jobs run."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar

from joblib import cpu_count

from pape.errors import InputError, MissingDependencyError
from pape.experiments.backends.isolation import JobFailure
from pape.experiments.backends.local import InProcessBackend, ProcessBackend

__all__ = ["BACKENDS", "Backend", "JobFailure", "open_backend"]

T = TypeVar("T")

BACKENDS = ("local", "dask")


class Backend(Protocol):
    workers: int

    def run(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T | JobFailure]]:
        """Start the picklable jobs in order, and yield each one's index and result as it finishes."""


@contextmanager
def open_backend(name: str, n_jobs: int, dask: Mapping[str, Any]) -> Iterator[Backend]:
    """Workers of one thread each, which last until the block ends and can import from the working folder."""
    with importable(Path.cwd()), _choose(name, _worker_count(n_jobs), dask) as backend:
        yield backend


def _choose(name: str, workers: int, dask: Mapping[str, Any]) -> AbstractContextManager[Backend]:
    if name not in BACKENDS:
        raise InputError(f"Unknown backend {name!r}. Choose from: {', '.join(BACKENDS)}.")
    if name == "local":
        if dask.get("address") or dask.get("slurm"):
            raise InputError("dask.address and dask.slurm need backend=dask.")
        return nullcontext(InProcessBackend()) if workers == 1 else closing(ProcessBackend(workers))
    try:
        from pape.experiments.backends.cluster import open_dask
    except ImportError as error:
        raise MissingDependencyError(
            f'backend=dask needs Dask ({error}). Install it with: pip install ".[dask]"'
        ) from error
    return open_dask(workers, dask)


def _worker_count(n_jobs: int) -> int:
    if not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of workers, or -1 for one a core, not {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
