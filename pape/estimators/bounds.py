"""The values that a metric can still take, whatever a chunk's remaining labels turn out to be."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from pape.base.arrays import Bools, Floats
from pape.metrics import Metric, Rows, evaluate, widened
from pape.metrics.regression import ABSOLUTE, ERROR, RSquared
from pape.problems import Problem
from pape.uncertainty.forecast import Forecast

_MAX_LABELLINGS, _ASCENT_STEPS = 256, 5  # Set by hand, for speed.


class Bounds:
    """What a chunk's `labels` allow. They are NaN where unknown."""

    def __init__(self, problem: Problem, rows: Rows, labels: Floats, forecast: Forecast | None) -> None:
        self._problem, self._rows = problem, rows
        self.unknown = unknown = np.isnan(labels)
        self.terms = terms = problem.terms(rows, np.where(unknown, rows.predictions, labels))
        if not problem.classes:
            terms[unknown] = 0
        elif forecast:  # A search that starts from the forecast cannot rule the forecast out.
            terms[unknown] = widened(forecast.expected, terms.shape[1])[unknown, : terms.shape[1]]

    def of(self, metric: Metric, least: float, most: float) -> tuple[float, float]:
        """The metric's range, or NaN. The search ends as soon as the range holds `least` and `most`."""
        chunk = self._rows, self.terms
        if not self.unknown.any():
            return (value := _value(metric, *chunk)), value
        if not self._problem.classes:
            return _range_over_errors(metric, *chunk, self.unknown)
        low = high = np.nan
        for value in _reachable_values(metric, *chunk, self.unknown):
            low, high = float(np.fmin(low, value)), float(np.fmax(high, value))
            if low <= least and most <= high:
                break
        return low, high


def clip_intervals(value: Any, lower: Any, upper: Any, low: Any, high: Any) -> tuple[Floats, Bools]:
    """The estimates and their intervals' ends, between `low` and `high`; and whether those rule them out.

    An interval moves inside the bounds, and keeps its width if it can. If it holds no possible value, the estimate
    was wrong, and nothing narrower than the bounds is known.
    """
    is_ruled_out = (upper < low) | (lower > high)
    width = upper - lower
    lower = np.where(is_ruled_out, low, np.maximum(low, np.fmin(lower, high - width)))
    upper = np.where(is_ruled_out, high, np.minimum(high, np.fmax(upper, low + width)))
    return np.array([np.clip(value, low, high), lower, upper]), is_ruled_out


def _value(metric: Metric, rows: Rows, terms: Floats) -> float:
    return evaluate([metric], rows, terms)[metric.name]


def _reachable_values(metric: Metric, rows: Rows, terms: Floats, unknown: Bools) -> Iterator[float]:
    """Those of every labelling, if there are few. Otherwise, those that may be the least or the greatest."""
    n_classes = max(2, terms.shape[1])
    terms_of_class = np.eye(n_classes)[:, -terms.shape[1] :]

    def labelled(classes: Sequence[int]) -> Floats:
        filled = terms.copy(order="F")
        filled[unknown] = terms_of_class[np.asarray(classes)]
        return filled

    if n_classes ** int(unknown.sum()) <= _MAX_LABELLINGS:
        for classes in product(range(n_classes), repeat=unknown.sum()):
            yield _value(metric, rows, labelled(classes))
        return
    # Each row takes the class that the gradient favours (Frank and Wolfe, 1956). That is exact for a linear metric.
    trials = {-1: terms, 1: terms}
    for _, sign in product(range(_ASCENT_STEPS), trials):
        g = metric.gradient(rows, trials[sign])[unknown]
        trials[sign] = labelled((sign * g @ terms_of_class.T).argmax(axis=1))
        yield _value(metric, rows, trials[sign])
    yield from Forecast(rows, terms).extreme_values([metric], unknown)[metric.name]


def _range_over_errors(metric: Metric, rows: Rows, terms: Floats, unknown: Bools) -> tuple[float, float]:
    """`terms` has no error in the `unknown` rows. A metric that grows with every error is least there."""
    if isinstance(metric, RSquared):
        return _range_of_r_squared(rows, terms[:, ERROR], unknown)
    slopes = metric.gradient(rows, terms).sum(axis=0)
    slopes[ABSOLUTE] -= (1 - 1e-6) * abs(slopes[ERROR])
    grows = metric.higher_is_better is False and (slopes[ABSOLUTE:] >= 0).all()
    return _value(metric, rows, terms) if grows else -np.inf, np.inf


def _range_of_r_squared(rows: Rows, errors: Floats, unknown: Bools) -> tuple[float, float]:
    """1 / (1 - R²) is a Rayleigh quotient. At its extremes, the unknown errors are linear in the predictions."""
    weights = rows.weights
    centred = rows.scores - weights[unknown] @ rows.scores[unknown] / (weights[unknown].sum() or 1)
    # Three orthogonal directions, in which the labels may move. The errors move with them.
    labels = np.array([rows.scores - errors, unknown, unknown * centred * (np.ptp(centred[unknown]) > 0)])
    norms = np.sqrt(np.array([errors, *labels[1:]]) ** 2 @ weights)
    if not norms[0]:
        return -np.inf, 1
    scaled = labels[norms > 0] / norms[norms > 0, None]
    scaled -= np.average(scaled, axis=1, weights=weights, keepdims=True)
    ratios = np.linalg.eigvalsh(scaled * weights @ scaled.T).clip(1e-300)
    return 1 - 1 / ratios[0], 1 - 1 / ratios[-1]
