"""Synthetic datasets, one for each way in which production can differ from the reference."""

from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.datasets.dataset import PRODUCTION, REFERENCE, Dataset, Identity
from pape.experiments.datasets.world import World, model_scores
from pape.experiments.settings import Draws

_COVARIATE_SHIFT, _MISCALIBRATED = "covariate shift", "miscalibrated model"
CONDITIONS = {
    "no shift": World(),
    _COVARIATE_SHIFT: World(),
    _MISCALIBRATED: World(shift=1),
    "lost support": World(new_region_share=0.25),
    "label shift": World(positive_share=0.2),
    "concept shift": World(x1_effect=0),
}


@dataclass(frozen=True)
class Synthetic:
    condition: str
    draws: Draws
    sizes: list[int]
    repeat: int
    seed: int

    @property
    def identity(self) -> Identity:
        return Identity(
            name=f"synthetic_{self.condition.replace(' ', '_')}{self.repeat + 1}",
            task=self.condition,
            state="synthetic",
            note="Synthetic data with known truth",
            ready_models=("formula",),
        )

    def ingredients(self) -> Any:
        return [self.condition, asdict(self.draws), self.sizes, self.seed]

    def _worlds(self) -> list[tuple[float, World]]:
        if self.condition == _COVARIATE_SHIFT:
            return [(strength, World(shift=strength)) for strength in self.draws.strengths]
        return [(np.nan, CONDITIONS[self.condition])]

    def build(self) -> Dataset:
        rng = np.random.default_rng(self.seed)
        reference = World().sample(self.draws.reference_rows, rng)
        samples, start = [reference], len(reference.labels)
        chunks: list[tuple[Any, ...]] = []
        for size, (strength, world), _ in product(self.sizes, self._worlds(), range(self.draws.chunks)):
            samples.append(world.sample(size, rng))
            rows = np.arange(start, start + size, dtype=np.int32)
            chunks.append((len(chunks), self.condition, strength, rows, world.density_ratio(reference)))
            start += size
        features = pd.concat([sample.features for sample in samples], ignore_index=True)
        outcomes = pd.DataFrame(
            {
                "part": np.where(np.arange(start) < len(reference.labels), REFERENCE, PRODUCTION),
                "label": np.concatenate([sample.labels for sample in samples]),
                "true_probability": np.concatenate([sample.probabilities for sample in samples]),
                "score_formula": model_scores(features, miscalibrated=self.condition == _MISCALIBRATED),
            }
        )
        columns = ["chunk", "condition", "strength", "rows", "true_weights"]
        return Dataset(features, ["region"], outcomes, pd.DataFrame(chunks, columns=columns))
