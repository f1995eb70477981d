"""Validated rows, as estimators see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pape.base.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """The monitored model's outputs. `features` has no columns when a method needs none."""

    scores: Floats
    predictions: Bools
    features: Floats

    @classmethod
    def of(cls, scores: Floats, predictions: Bools) -> "Rows":
        return Rows(scores, predictions, np.empty((len(scores), 0)))

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def ranks(self) -> Ints:
        """Dense ranks of the scores from 0 up; tied rows share one."""
        return np.unique(self.scores, return_inverse=True)[1]

    @property
    def confidences(self) -> Floats:
        return np.maximum(self.scores, 1 - self.scores)


@dataclass(frozen=True, eq=False)
class Reference(Rows):
    """Rows with labels."""

    labels: Bools

    def take(self, index: Ints | Bools | slice) -> "Reference":
        return Reference(
            self.scores[index], self.predictions[index], self.features[index], self.labels[index]
        )
