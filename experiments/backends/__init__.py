"""Where a sweep's jobs run."""

import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from joblib import cpu_count

from pape.errors import InputError, MissingDependencyError
from pape.experiments.backends.isolation import Worker
from pape.experiments.backends.local import InProcessBackend, ProcessBackend
from pape.experiments.settings import require_among


class Backend(Protocol):
    """Workers that take one job at a time. Which job comes next is the scheduler's business."""

    workers: int
    tries: int
    """Of a job whose worker dies."""

    def usable(self) -> list[Worker]:
        """Those that can work now, whether busy or not. If there is none, it waits a while for one."""

    def gpus(self) -> Mapping[Worker, str]:
        """One worker for each GPU, and that GPU's name there, such as cuda:0."""

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]:
        """The future gives the job's result or a `JobFailure`. It raises only `LostJobError`."""


@contextmanager
def open_backend(
    name: str, n_jobs: int, dask: Mapping[str, Any], isolated: bool = False
) -> Iterator[Backend]:
    """Workers of one thread each, which last until the block ends and can import from the working folder.

    One local worker is this process itself, unless the jobs must be `isolated` from it.
    """
    check_backend(name, n_jobs, dask)
    workers = worker_count(n_jobs)
    with importable(Path.cwd()), ExitStack() as stack:
        if name == "dask":
            yield stack.enter_context(load_cluster().open_dask(workers, dask))
        elif workers > 1 or isolated:
            yield stack.enter_context(closing(ProcessBackend(workers)))
        else:
            yield InProcessBackend()


def check_backend(name: str, n_jobs: int, dask: Mapping[str, Any]) -> None:
    require_among("backend", [name], ["local", "dask"])
    if name == "local" and (dask.get("address") or dask.get("slurm")):
        raise InputError("dask.address and dask.slurm need backend=dask.")
    if dask.get("address") and dask.get("slurm"):
        raise InputError("Set dask.address or dask.slurm, not both.")
    worker_count(n_jobs)


def load_cluster() -> ModuleType:
    try:
        return import_module("pape.experiments.backends.cluster")
    except ImportError as error:
        raise MissingDependencyError(
            f'backend=dask needs Dask ({error}). Install it with: pip install ".[dask]"'
        ) from error


def worker_count(n_jobs: int) -> int:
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
