"""The published design: one state, with a year to train on, a year of reference, and then production."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from pape.experiments.datasets.census.people import People, tuned_on
from pape.experiments.datasets.dataset import (
    PRODUCTION,
    REFERENCE,
    TRAIN,
    Dataset,
    Identity,
    Size,
    in_sequence,
)
from pape.experiments.settings import Chunks, Years


@dataclass(frozen=True)
class OverYears:
    people: People
    state: str
    years: Years
    chunks: Chunks
    shuffle_seed: int | None

    @property
    def _parts(self) -> dict[int, str]:
        production = dict.fromkeys(self.years.production, PRODUCTION)
        return {self.years.train: TRAIN, self.years.reference: REFERENCE, **production}

    @property
    def identity(self) -> Identity:
        order = "in file order" if self.shuffle_seed is None else "production shuffled"
        span = f"{min(self._parts)} to {max(self._parts)}"
        return Identity(
            name=f"{self.people.task.key}_{self.state}",
            task=self.people.task.key,
            state=self.state,
            note=f"Real census records of {{states}}, {span}, {order}{self.people.caveat}",
            files=self.people.files([self.state], list(self._parts)),
            tuned=tuned_on([self.state]),
        )

    def rough_size(self) -> Size:
        rows = self.people.rough_rows([self.state])
        return Size.in_sequence(rows, rows, rows * len(self.years.production), self.chunks)

    def ingredients(self) -> Any:
        sources = self.people.ingredients([self.state], list(self._parts))
        return [sources, asdict(self.years), asdict(self.chunks), self.shuffle_seed]

    def build(self) -> Dataset:
        tables = [
            self.people.load([self.state], year).assign(part=part) for year, part in self._parts.items()
        ]
        return in_sequence(*self.people.columns(pd.concat(tables)), self.chunks, self.shuffle_seed)
