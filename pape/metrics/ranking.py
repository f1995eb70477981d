"""AUROC and average precision when each label is a probability, and how they move with one label."""

import numpy as np

from pape.base.arrays import Floats, Ints


def _from_top(mass: Floats | Ints) -> Floats:
    return np.cumsum(mass[::-1], dtype=float)[::-1]


def roc_auc(ranks: Ints, p: Floats, weights: Floats) -> float:
    positives, negatives = np.bincount(ranks, weights * p), np.bincount(ranks, weights * (1 - p))
    pairs = positives.sum() * negatives.sum()
    if pairs == 0 or len(p) < 2:
        return np.nan
    return min(1.0, float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs))


def roc_auc_gradient(ranks: Ints, p: Floats) -> Floats:
    counts = np.bincount(ranks)
    midranks = (np.cumsum(counts) - counts / 2)[ranks]
    positives, negatives = p.sum(), (1 - p).sum()
    area = roc_auc(ranks, p, np.ones(len(p)))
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


def average_precision_gradient(ranks: Ints, p: Floats) -> Floats:
    positives, retrieved = np.bincount(ranks, p), _from_top(np.bincount(ranks))
    own_precision = (_from_top(positives)[ranks] + 1 - p) / retrieved[ranks]
    lift_to_others = np.cumsum(positives / retrieved)[ranks] - p / retrieved[ranks]
    return (own_precision + lift_to_others - average_precision(ranks, p, np.ones(len(p)))) / p.sum()
