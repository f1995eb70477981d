"""Pure covariate shift with real labels: one pool of households, and chunks drawn by features alone."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pape.experiments.datasets.census.people import People, name_states, split_households, tuned_on
from pape.experiments.datasets.dataset import (
    CHUNK_COLUMNS,
    PRODUCTION,
    REFERENCE,
    TRAIN,
    Dataset,
    Identity,
    Size,
)
from pape.experiments.settings import Draws

_SHARES = {TRAIN: 0.25, REFERENCE: 0.375, PRODUCTION: 0.375}
_TILTED_FEATURES = 3


def _random_tilt(features: pd.DataFrame, categorical: list[str], rng: np.random.Generator) -> np.ndarray:
    """A standardised sum of random effects of a few features: one for each level, or a slope on the rank."""
    varying = [name for name in features if features[name].nunique() > 1]
    tilt = np.zeros(len(features))
    for name in rng.permutation(varying)[:_TILTED_FEATURES]:
        if name in categorical:
            codes, levels = pd.factorize(features[name], sort=True)
            tilt += rng.normal(size=len(levels))[codes]
        else:
            tilt += rng.normal() * ndtri((features[name].rank().to_numpy() - 0.5) / len(features))
    return (tilt - tilt.mean()) / tilt.std()


@dataclass(frozen=True)
class CovariateShift:
    people: People
    states: list[str]
    draws: Draws
    sizes: list[int]
    repeat: int
    seed: int

    @property
    def identity(self) -> Identity:
        return Identity(
            name=f"{self.people.task.key}_pool{self.repeat + 1}",
            task=self.people.task.key,
            state="pooled",
            note=f"Real census records of {name_states(self.states)}, {self.draws.year}{self.people.caveat}, "
            "split at random and resampled by their features",
            files=self.people.files(self.states, [self.draws.year]),
            unit=self.people.task.key,  # Its repeats split the same people.
            tuned=tuned_on(self.states),
            is_pooled=True,
        )

    def rough_size(self) -> Size:
        rows, chunks = self.people.rough_rows(self.states), len(self.draws.strengths) * self.draws.chunks
        return Size(rows, round(rows * _SHARES[REFERENCE]), len(self.sizes) * chunks)

    def ingredients(self) -> Any:
        sources = self.people.ingredients(self.states, [self.draws.year])
        return [sources, self.draws.strengths, self.draws.chunks, self.sizes, self.seed]

    def build(self) -> Dataset:
        rng = np.random.default_rng(self.seed)
        people = split_households(self.people.load(self.states, self.draws.year), _SHARES, rng)
        features, categorical, outcomes = self.people.columns(people)
        pool = np.flatnonzero(outcomes["part"] == PRODUCTION).astype(np.int32)
        sizes = [size for size in self.sizes if size <= len(pool)]
        chunks = []
        for number, (size, strength, _) in enumerate(
            product(sizes, self.draws.strengths, range(self.draws.chunks))
        ):
            # Gumbel noise draws without replacement, with odds of exp(strength * tilt).
            keys = strength * _random_tilt(features.iloc[pool], categorical, rng) + rng.gumbel(size=len(pool))
            chunks.append((number, size, "", float(strength), np.sort(pool[np.argsort(-keys)[:size]])))
        return Dataset(features, categorical, outcomes, pd.DataFrame(chunks, columns=CHUNK_COLUMNS))
