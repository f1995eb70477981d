"""What happens around a job, whichever back end runs it."""

import importlib
import os
import pickle
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar
from unittest.mock import patch

import pyarrow
from threadpoolctl import threadpool_limits

from pape.base.importing import importing

T = TypeVar("T")
Worker = int | str

# For libraries that load later. LightGBM ignores OpenMP's setting and asks joblib for the cores.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",
}


@dataclass(frozen=True)
class JobFailure:
    """Stands in for the result of a job that raised, or whose worker died."""

    message: str
    traceback: str

    def is_a(self, error: type[Exception]) -> bool:
        return self.message.startswith(f"{error.__name__}:")

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        message = " ".join(f"{type(error).__name__}: {error}".split())
        return cls(message, "".join(traceback.format_exception(error)))

    @classmethod
    def from_dead_worker(cls, details: str) -> Self:
        return cls("WorkerDied: the process running this job crashed or was killed (out of memory?)", details)


class LostJobError(Exception):
    """A worker has died with its job or, if it is not `dead`, has paused before it started the job."""

    def __init__(self, details: str, dead: bool = True) -> None:
        super().__init__(details)
        self.dead = dead


def finished(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def attempt(job: Callable[[], T]) -> T | JobFailure:
    try:
        return job()
    except (Exception, SystemExit) as error:
        return JobFailure.from_exception(error)


@contextmanager
def one_thread() -> Iterator[None]:
    """Workers already fill the cores; more threads would only fight over them."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        undo.callback(pyarrow.set_cpu_count, pyarrow.cpu_count())
        pyarrow.set_cpu_count(1)
        undo.enter_context(threadpool_limits(1))
        undo.enter_context(patch.dict(os.environ, ONE_THREAD))
        yield


@dataclass(frozen=True)
class RunContext:
    """The run that a job comes from."""

    folder: Path = field(default_factory=Path.cwd)
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)


_current_context: RunContext | None = None


def run_in_worker(pickled_job: bytes, context: RunContext) -> bytes:
    """Jobs and results travel as bytes, so nothing opens them before the user's modules can be found."""

    def run() -> bytes:
        _enter(context)
        with importing():
            job = pickle.loads(pickled_job)
        with one_thread():
            return pickle.dumps(job())

    outcome = attempt(run)
    return pickle.dumps(outcome) if isinstance(outcome, JobFailure) else outcome


def unpack_result(pickled_result: bytes) -> Any:
    return attempt(lambda: pickle.loads(pickled_result))


def _enter(context: RunContext) -> None:
    global _current_context
    if context == _current_context:
        return
    if _current_context is not None:
        _forget_modules_in(_current_context.folder)
    if context.folder.is_dir():  # a cluster's nodes need not mount it
        os.chdir(context.folder)
        sys.path.insert(0, str(context.folder))
    importlib.invalidate_caches()
    _current_context = context


def _forget_modules_in(folder: Path) -> None:
    """A cluster's worker outlives a run, and must not answer the next with code from before an edit."""
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        source = getattr(module, "__dict__", {}).get("__file__")
        if source and package != "pape":
            path = Path(source)
            if path == folder / f"{package}.py" or path.is_relative_to(folder / package):
                del sys.modules[name]
