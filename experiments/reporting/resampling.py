"""A paired bootstrap over the parts of a run that can be taken as independent."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

LEVEL = 0.95
RESAMPLES = 4000
FEWEST_DATASETS = 5
BLOCKS = 8
_LEAST_FREEDOM = 0.9  # two units of about the same size
_SMALLEST_NMAE = 1e-12  # keeps the logarithm of a flawless method finite


def resampling_units(cases: pd.DataFrame) -> tuple[np.ndarray, str]:
    """Number the unit of each case, and name the kind of unit: "datasets" or "blocks".

    The models and metrics of one chunk share its rows, so they always fall in the same unit.
    """
    dataset, names = pd.factorize(cases["dataset"], sort=True)
    if len(names) >= FEWEST_DATASETS:
        return dataset, "datasets"
    # Each designed series (a chunk size, a strength of shift) is cut on its own. That keeps overlapping
    # chunks of different sizes together, and gives every block the same mix of conditions.
    series = cases.groupby(["dataset", "size", "condition", "strength"], dropna=False)["chunk"]
    position = (series.rank(method="dense") - 0.5) / series.transform("nunique")
    blocks = np.maximum(np.round(BLOCKS * np.bincount(dataset) / len(dataset)), 1)[dataset]
    block = (position.to_numpy() * blocks).astype(int)
    return pd.factorize(dataset * BLOCKS + block, sort=True)[0], "blocks"


@dataclass(frozen=True)
class Inference:
    """A positive quantity, its interval, and the two-sided p-value of its being 1."""

    value: float
    lower: float
    upper: float
    p_value: float

    def as_change(self) -> tuple[float, float, float]:
        """For a ratio: the relative change and its bounds."""
        return self.value - 1, self.lower - 1, self.upper - 1


class Bootstrap:
    """Each method's NMAE, averaged over the metrics of `cases`, on the same resamples for all methods.

    Percentile intervals are too short when units are few or unequal. So the resamples only give the
    standard error of the logarithm, which is then read against Student's t for the effective number of units.
    """

    def __init__(self, cases: pd.DataFrame, loss: pd.DataFrame) -> None:
        unit, self.kind = resampling_units(cases)
        sizes = np.bincount(unit)
        self.units = len(sizes)
        shares = sizes / sizes.sum()
        self._freedom = 1 / (shares**2).sum() - 1
        # Units scatter less around their own mean, which the large ones pull towards them, than around the
        # true one. This share of the variance is left: (n - 1) / n for n equal units.
        self._variance_seen = 1 - 2 * (shares**3).sum() / (shares**2).sum() + (shares**2).sum()
        if self.kind == "blocks":
            self._variance_seen **= (
                2  # as much again for the correlation between neighbours; set by simulation
            )
        self._column = {method: column for column, method in enumerate(loss.columns)}

        metric, metrics = pd.factorize(cases["metric"])
        totals = np.zeros((self.units, len(metrics), loss.shape[1]))
        counts = np.zeros((self.units, len(metrics), 1))
        np.add.at(totals, (unit, metric), loss.to_numpy())
        np.add.at(counts, (unit, metric), 1)

        # NumPy has frozen RandomState's stream, so a stored run gives the same intervals for ever.
        draws = np.random.RandomState(0).multinomial(self.units, [1 / self.units] * self.units, RESAMPLES)
        weights = np.vstack([np.ones(self.units), draws])  # the first row is the run itself
        resampled_counts = np.tensordot(weights, counts, 1)
        has_every_metric = (resampled_counts > 0).all(axis=(1, 2))
        with np.errstate(invalid="ignore"):
            nmae = np.tensordot(weights, totals, 1)[has_every_metric] / resampled_counts[has_every_metric]
        self._log_nmae = np.log(np.maximum(nmae.mean(axis=1), _SMALLEST_NMAE))

    def nmae(self, method: str) -> Inference:
        return self._infer(self._log_nmae[:, self._column[method]])

    def ratio(self, method: str, against: str) -> Inference:
        """The NMAE of `method` over that of `against`."""
        with np.errstate(invalid="ignore"):
            logarithms = self._log_nmae[:, self._column[method]] - self._log_nmae[:, self._column[against]]
        return self._infer(logarithms)

    def _infer(self, logarithms: np.ndarray) -> Inference:
        observed, resampled = logarithms[0], logarithms[1:]
        if self._freedom < _LEAST_FREEDOM or not np.isfinite(observed):
            return Inference(math.exp(observed), math.nan, math.nan, math.nan)
        standard_error = max(math.sqrt(resampled.var() / self._variance_seen), 1e-12)
        margin = special.stdtrit(self._freedom, (1 + LEVEL) / 2) * standard_error
        p_value = 2 * special.stdtr(self._freedom, -abs(observed) / standard_error)
        with np.errstate(over="ignore"):
            value, lower, upper = np.exp([observed, observed - margin, observed + margin])
        return Inference(value, lower, upper, p_value)
