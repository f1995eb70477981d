"""Progress bars, shown only on a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeVar

import pandas as pd
from tqdm import tqdm

T = TypeVar("T")
_QUIET = {"disable": None, "delay": 1, "leave": False}


def track(items: Iterable[T], description: str, unit: str, total: int) -> Iterable[T]:
    return tqdm(items, description, total, unit=unit, **_QUIET)


def announce(description: str) -> AbstractContextManager:
    """A line that stays for as long as a step without countable parts runs."""
    return tqdm(desc=description, bar_format="{desc}...", disable=None, leave=False)


def track_rows(pieces: Iterable[pd.DataFrame], total: int | None) -> Iterator[pd.DataFrame]:
    with tqdm(desc="Reading", total=total, unit="row", unit_scale=True, **_QUIET) as bar:
        for piece in pieces:
            yield piece
            bar.update(len(piece))
