"""Numba, with its cache on disk wherever there is a place for one."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True)(function)
    except RuntimeError:  # a read-only install, and no writable home
        return numba.njit(function)
