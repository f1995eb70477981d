"""Jobs for the back ends' tests, which copy this file into a working folder as a user's own module."""

import os
import time
from pathlib import Path

VERSION = "first"


def version():
    return VERSION


def square(number):
    return number * number


def fail():
    raise ValueError("two\nlines")


def unpicklable_result():
    return lambda: None


def thread_counts():
    import numpy  # noqa: F401
    import pyarrow
    from threadpoolctl import threadpool_info

    pools = {pool["num_threads"] for pool in threadpool_info()}
    return pools | {pyarrow.cpu_count(), int(os.environ["OMP_NUM_THREADS"])}


def stall_the_first_time(marker):
    if Path(marker).exists():
        return "second try"
    Path(f"{marker}.new").write_text(str(os.getpid()))
    Path(f"{marker}.new").rename(marker)
    time.sleep(300)


def hold_memory(megabytes, seconds):
    global HELD
    HELD = b"x" * megabytes * 10**6
    time.sleep(seconds)
    return os.getpid()
