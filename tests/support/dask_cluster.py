"""A real Dask scheduler and workers on loopback, each in a process of its own."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen]  # without nannies: `.kill()` one and it stays dead


@contextmanager
def dask_cluster(folder, workers=2):
    """Start the processes in `folder`, and yield once every worker has joined."""
    from distributed import Client

    folder.mkdir(parents=True, exist_ok=True)
    scheduler_file = folder / "scheduler.json"
    processes = []

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", scheduler_file]
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (folder / f"{role}-{len(processes)}.log").open("w") as log:
            processes.append(
                subprocess.Popen([*command, *loopback, *options], cwd=folder, stdout=log, stderr=log)
            )

    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        address = wait_for(lambda: _address_in(scheduler_file))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield Cluster(address, processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def _address_in(scheduler_file):
    try:
        return json.loads(scheduler_file.read_text())["address"]
    except (FileNotFoundError, json.JSONDecodeError):
        return None
