"""Train and reference from some states, production from others. P(y | x) changes too."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.datasets.census.people import People, name_states, split_households, tuned_on
from pape.experiments.datasets.dataset import (
    PRODUCTION,
    REFERENCE,
    TRAIN,
    Dataset,
    Identity,
    Size,
    in_sequence,
)
from pape.experiments.settings import Chunks


@dataclass(frozen=True)
class CrossState:
    people: People
    sources: list[str]
    targets: list[str]
    year: int
    chunks: Chunks
    seed: int
    shuffle_seed: int | None

    @property
    def identity(self) -> Identity:
        shuffled = "" if self.shuffle_seed is None else ", production shuffled"
        return Identity(
            name=f"{self.people.task.key}_cross_state",
            task=self.people.task.key,
            state="+".join(self.targets),
            note=f"Real census records of {self.year}{self.people.caveat}{shuffled}: reference from "
            f"{name_states(self.sources)}, production from {name_states(self.targets)}. "
            "The concept shifts too, which no method can see without labels",
            files=self.people.files([*self.sources, *self.targets], [self.year]),
            unit=self.people.task.key,
            tuned=tuned_on([*self.sources, *self.targets]),
        )

    def rough_size(self) -> Size:
        half = self.people.rough_rows(self.sources) // 2
        return Size.in_sequence(half, half, self.people.rough_rows(self.targets), self.chunks)

    def ingredients(self) -> Any:
        sides = [self.people.ingredients(states, [self.year]) for states in (self.sources, self.targets)]
        return [sides, asdict(self.chunks), self.seed, self.shuffle_seed]

    def build(self) -> Dataset:
        rng = np.random.default_rng(self.seed)
        source = split_households(
            self.people.load(self.sources, self.year), {TRAIN: 0.5, REFERENCE: 0.5}, rng
        )
        target = self.people.load(self.targets, self.year).assign(part=PRODUCTION)
        return in_sequence(*self.people.columns(pd.concat([source, target])), self.chunks, self.shuffle_seed)
