"""AUROC and average precision when each label is a probability, and how they move with one label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pape.base.arrays import Floats, Ints
from pape.metrics.confusion import ONE_CLASS
from pape.metrics.definitions import Metric
from pape.metrics.rows import Rows


@dataclass(frozen=True, kw_only=True)
class RankMetric(Metric):
    """A function of how one class's raw scores order the labels."""

    formula: Callable[[Ints, Floats, Floats], float]
    slopes: Callable[[Ints, Floats, Floats], Floats]
    """For a unit of each row's weight."""

    def of(self, rows: Rows, terms: Floats, weights: Floats) -> float:
        return self.formula(rows.ranks, terms[:, 0], weights)

    def gradient(self, rows: Rows, terms: Floats) -> Floats:
        with np.errstate(all="ignore"):
            slopes = self.slopes(rows.ranks, terms[:, 0], rows.weights) * rows.weights
        return np.where(np.isfinite(slopes), slopes, 0)[:, None]


def _from_top(mass: Floats | Ints) -> Floats:
    return np.cumsum(mass[::-1], dtype=float)[::-1]


def roc_auc(ranks: Ints, p: Floats, weights: Floats) -> float:
    positives, negatives = np.bincount(ranks, weights * p), np.bincount(ranks, weights * (1 - p))
    pairs = positives.sum() * negatives.sum()
    if pairs == 0 or len(p) < 2:
        return np.nan
    return min(1.0, float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs))


def _roc_auc_slopes(ranks: Ints, p: Floats, weights: Floats) -> Floats:
    counts = np.bincount(ranks, weights)
    midranks = (np.cumsum(counts) - counts / 2)[ranks]
    positives, negatives = weights @ p, weights @ (1 - p)
    area = roc_auc(ranks, p, weights)
    return (midranks - positives - area * (negatives - positives)) / (positives * negatives)


def average_precision(ranks: Ints, p: Floats, weights: Floats) -> float:
    mass = weights * p
    if not mass.any():
        return np.nan
    # A row counts only if it is positive, and then it is wholly a hit at its own threshold.
    hits = _from_top(np.bincount(ranks, mass))[ranks] + weights * (1 - p)
    retrieved = _from_top(np.bincount(ranks, weights))[ranks]
    precision = np.divide(hits, retrieved, out=np.zeros(len(p)), where=retrieved > 0)
    return min(1.0, float(mass @ precision / mass.sum()))


def _average_precision_slopes(ranks: Ints, p: Floats, weights: Floats) -> Floats:
    positives = np.bincount(ranks, weights * p)
    retrieved = _from_top(np.bincount(ranks, weights)).clip(1e-300)
    own_precision = (_from_top(positives)[ranks] + weights * (1 - p)) / retrieved[ranks]
    lift_to_others = np.cumsum(positives / retrieved)[ranks] - weights * p / retrieved[ranks]
    return (own_precision + lift_to_others - average_precision(ranks, p, weights)) / (weights @ p)


ROC_AUC = RankMetric(name="roc_auc", formula=roc_auc, slopes=_roc_auc_slopes, undefined_when=ONE_CLASS)
AVERAGE_PRECISION = RankMetric(
    name="average_precision",
    formula=average_precision,
    slopes=_average_precision_slopes,
    undefined_when="no row is positive",
)
