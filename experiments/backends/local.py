"""Jobs on this machine: in this process, or in joblib's worker processes."""

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor, process_executor

from pape.experiments.backends import isolation
from pape.experiments.backends.gpus import visible_gpus
from pape.experiments.backends.isolation import (
    JobFailure,
    LostJobError,
    RunContext,
    Worker,
    attempt,
    finished,
    run_in_worker,
    unpack_result,
)
from pape.experiments.targets import resolve


class _ThisMachine:
    workers = tries = 1

    def usable(self) -> list[Worker]:
        return list(range(self.workers))

    def gpus(self) -> dict[Worker, str]:
        return dict(zip(self.usable(), visible_gpus().values(), strict=False))


class InProcessBackend(_ThisMachine):
    """One job after another, where a debugger can see them."""

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]:
        with isolation.one_thread():
            return finished(attempt(job))


class ProcessBackend(_ThisMachine):
    """A death breaks a whole loky pool, so each worker is a pool of its own and takes no other job down."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._context = RunContext()
        self._pools: dict[Worker, ProcessPoolExecutor] = {}

    def submit(self, worker: Worker, job: Callable[[], Any]) -> Future[Any]:
        pickled = attempt(partial(pickle.dumps, job))
        if isinstance(pickled, JobFailure):
            return finished(pickled)
        future: Future[Any] = Future()

        def relay(packed: Future[bytes]) -> None:
            if error := packed.exception():
                future.set_exception(LostJobError(str(error)))
            else:
                future.set_result(unpack_result(packed.result()))

        self._submit(worker, pickled).add_done_callback(relay)
        return future

    def warm_up(self, workers: int, target: str) -> None:
        """Start workers now that later jobs will need, so that they import while the first jobs run."""
        job = pickle.dumps(partial(_load, target))
        for worker in range(min(workers, self.workers)):
            self._submit(worker, job)

    def close(self) -> None:
        for worker in list(self._pools):
            self._stop(worker)

    def _submit(self, worker: Worker, pickled_job: bytes) -> Future[bytes]:
        if worker in self._pools:
            try:
                return self._pools[worker].submit(run_in_worker, pickled_job, self._context)
            except BrokenExecutor:  # It has died.
                self._stop(worker)
        self._pools[worker] = ProcessPoolExecutor(
            max_workers=1, initializer=partial(_start_worker, os.getpid()), env=isolation.ONE_THREAD
        )
        return self._pools[worker].submit(run_in_worker, pickled_job, self._context)

    def _stop(self, worker: Worker) -> None:
        if pool := self._pools.pop(worker, None):
            pool.shutdown(kill_workers=True)


def _load(target: str) -> None:
    resolve(target, "the method")


def _start_worker(parent: int) -> None:
    # loky would take a loaded dataset for a leak, restart the worker and warn. It has no public setting for this.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def exit_with_parent() -> None:  # A parent that is killed cannot stop its workers.
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's id
        threading.Thread(target=exit_with_parent, daemon=True).start()
