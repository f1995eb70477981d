"""A synthetic population in which P(y | x) and the density ratio are known.

Four standard normal features and a region decide the label. The monitored model knows only the first two
features, so its calibration depends on the rest, and breaks when they shift.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

NUMBERS = ["x0", "x1", "x2", "x3"]
_REGION_EFFECTS = np.array([-0.4, 0.0, 0.1, 0.3, -2.5])  # The last region is absent from the reference.
_DIRECTION = np.array([0.4, 0.0, -0.6, 0.7]) / np.linalg.norm([0.4, 0.0, -0.6, 0.7])
_POSITIVE_SHARE = 0.5  # The log-odds are symmetric about 0, to within 0.001 of this share.


@dataclass(frozen=True)
class Sample:
    features: pd.DataFrame
    probabilities: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.features.iloc[rows], self.probabilities[rows], self.labels[rows])


def model_scores(features: pd.DataFrame, miscalibrated: bool = False) -> np.ndarray:
    log_odds = 0.85 * (1.6 * features["x0"] - features["x1"]).to_numpy()
    return expit(3 * log_odds + 1 if miscalibrated else log_odds)


@dataclass(frozen=True)
class World:
    """The defaults are the reference's world."""

    shift: float = 0.0
    """How far the features' mean has moved, in standard deviations."""
    new_region_share: float = 0.0
    positive_share: float = _POSITIVE_SHARE
    x1_effect: float = -1.0

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        if self.positive_share == _POSITIVE_SHARE:
            return self._sample(n, rng)
        # Label shift: choose by the label alone, which keeps P(x | y).
        pool = self._sample(20 * n, rng)
        odds = np.where(pool.labels, self.positive_share, 1 - self.positive_share)
        chosen = pool.take(np.flatnonzero(rng.random(len(odds)) < odds)[:n])
        positive = chosen.probabilities * self.positive_share / _POSITIVE_SHARE
        return Sample(chosen.features, positive / self._label_ratio(chosen), chosen.labels)

    def density_ratio(self, reference: Sample) -> np.ndarray:
        """This world's density over the reference world's, at the reference's rows."""
        along = reference.features[NUMBERS].to_numpy() @ _DIRECTION
        moved = np.exp(self.shift * along - self.shift**2 / 2)
        return moved * self._label_ratio(reference) * (1 - self.new_region_share)

    def _label_ratio(self, rows: Sample) -> np.ndarray:
        p, share = rows.probabilities, self.positive_share
        return p * share / _POSITIVE_SHARE + (1 - p) * (1 - share) / (1 - _POSITIVE_SHARE)

    def _sample(self, n: int, rng: np.random.Generator) -> Sample:
        numbers = rng.normal(size=(n, len(NUMBERS))) + self.shift * _DIRECTION
        region = np.where(rng.random(n) < self.new_region_share, 4, rng.integers(4, size=n))
        x0, x1, x2, x3 = numbers.T
        p = expit(1.6 * x0 + self.x1_effect * x1 + 0.6 * x0 * x2 + 0.6 * x3 + _REGION_EFFECTS[region])
        return Sample(pd.DataFrame(numbers, columns=NUMBERS).assign(region=region), p, rng.random(n) < p)
