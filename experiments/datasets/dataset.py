"""What every design makes: rows in three parts, and the chunks to score."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pape.experiments.settings import Chunks

TRAIN, REFERENCE, PRODUCTION = PARTS = ("train", "reference", "production")


@dataclass(frozen=True)
class Dataset:
    features: pd.DataFrame
    categorical: list[str]
    outcomes: pd.DataFrame
    """`part` and `label`; where known, `true_probability`, `score_<model>` and `prediction_<model>`."""
    chunks: pd.DataFrame
    """`chunk`, `condition`, `strength` and `rows` (positions); where known, the reference's `true_weights`."""

    def rows_of(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.outcomes["part"] == part)


@dataclass(frozen=True)
class Identity:
    name: str
    task: str
    state: str
    note: str
    """What data it rests on, for every table and figure."""
    files: tuple[tuple[str, int], ...] = ()
    """The census files that it needs, as (state, year)."""
    ready_models: tuple[str, ...] = field(default=())
    """The models that it already has scores of."""


class Design(Protocol):
    """A picklable recipe for one dataset."""

    @property
    def identity(self) -> Identity: ...

    def ingredients(self) -> Any:
        """All that the dataset depends on, except code, as JSON. The files must be at hand."""

    def build(self) -> Dataset: ...


def consecutive_chunks(n_reference: int, n_production: int, offset: int, settings: Chunks) -> pd.DataFrame:
    """The published chunking: cut reference and production as one, and keep the chunks wholly in production.

    `offset` is the position of the first reference row. With several sizes, the numbers run on from size to size.
    """
    n_rows, first_number, chunks = n_reference + n_production, 0, []
    for size in dict.fromkeys(settings.sizes):
        starts = range(0, n_rows - size + 1, settings.step or size)
        chunks += [
            (number, "", np.nan, np.arange(size, dtype=np.int32) + offset + start)
            for number, start in enumerate(starts, first_number)
            if start >= n_reference
        ]
        first_number += len(starts)
    return pd.DataFrame(chunks, columns=["chunk", "condition", "strength", "rows"])


def in_sequence(
    features: pd.DataFrame,
    categorical: list[str],
    outcomes: pd.DataFrame,
    settings: Chunks,
    shuffle_seed: int | None,
) -> Dataset:
    """Put the parts one after another, each in its own order, and cut the published chunks."""
    train, reference, production = (np.flatnonzero(outcomes["part"] == part) for part in PARTS)
    if shuffle_seed is not None:
        production = np.random.default_rng(shuffle_seed).permutation(production)
    order = np.concatenate([train, reference, production])
    return Dataset(
        features.iloc[order].reset_index(drop=True),
        categorical,
        outcomes.iloc[order].reset_index(drop=True),
        consecutive_chunks(len(reference), len(production), len(train), settings),
    )
