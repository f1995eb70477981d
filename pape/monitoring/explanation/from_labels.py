"""The part of a change that only labels reveal."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.metrics.definitions import Metric
from pape.metrics.rows import Rows, widened
from pape.monitoring.explanation.row_effects import Z_95, Scored
from pape.problems.problem import Problem

FEWEST_LABELS = 20


@dataclass(frozen=True)
class Revealed:
    by_row: Floats
    """NaN if labels say nothing."""
    margin: float = np.nan


def reveal(
    problem: Problem, metric: Metric, period: Scored, labels: np.ndarray, informed: Floats | None
) -> Revealed:
    """By a tracker's `informed` terms, or else by comparing the labelled rows with what was expected of them."""
    if informed is not None and not np.array_equal(informed, period.terms, equal_nan=True):
        return Revealed(_effects(metric, period.rows, period.terms, informed))
    known = np.flatnonzero(~pd.isna(labels))
    if len(known) < min(FEWEST_LABELS, len(period)):
        return Revealed(np.full(len(period), np.nan))
    rows, share, by_row = period.rows.take(known), len(known) / len(period), np.zeros(len(period))
    by_row[known] = _effects(metric, rows, period.terms[known], problem.terms(rows, labels[known]))
    if metric.grows_with_rows:
        by_row /= share
    return Revealed(by_row, Z_95 * by_row[known].std() * np.sqrt(len(known) * (1 - share)))


def _effects(metric: Metric, rows: Rows, expected: Floats, known: Floats) -> Floats:
    """What each row adds to the metric when its expected terms give way to those that labels support."""
    width = max(expected.shape[1], known.shape[1])
    expected, known = widened(expected, width), widened(known, width)
    effects = np.nansum(metric.gradient(rows, (expected + known) / 2) * (known - expected), axis=1)
    change = Scored(rows, known).value(metric) - Scored(rows, expected).value(metric)
    return effects + (change - effects.sum()) / len(rows)
