"""What the reference says a metric should be, and how far below that is too far."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from pape.base.names import fold, suggestion
from pape.errors import InputError
from pape.metrics.definitions import CellMetric, Cells, Metric, evaluate
from pape.metrics.rows import Rows

STANDARD_ERRORS = 3
FEWEST_ROWS = 100
"""Fewer rows than this neither raise an alert nor set a limit."""
_MATRIX_DRAWS = 2_000
_RANKING_DRAWS = 200
_RANKING_ROWS = 2_000


class Expectation(NamedTuple):
    reference: float
    limit: float


class Baseline:
    """The metrics of reference rows, at any chunk size."""

    def __init__(self, rows: pd.DataFrame, metrics: Sequence[Metric], limits: Mapping[str, float]) -> None:
        self._rows = Rows.of(rows["score"].to_numpy(), rows["prediction"].to_numpy())
        self._labels = rows["label"].to_numpy()
        self._metrics, self._limits = metrics, limits
        self._shares = np.array(Cells.tally(self._rows.predictions, self._labels, np.ones(len(rows)))) / len(
            rows
        )
        self._values = evaluate(metrics, self._rows, self._labels)
        self._by_size: dict[int, dict[str, Expectation]] = {}

    def at(self, size: int) -> dict[str, Expectation]:
        if size not in self._by_size:
            self._by_size[size] = {metric.name: self._expect(metric, size) for metric in self._metrics}
        return self._by_size[size]

    def _expect(self, metric: Metric, size: int) -> Expectation:
        value = self._values[metric.name]
        if isinstance(metric, CellMetric):
            if _grows_with_rows(metric):
                value = float(metric.of(Cells(*(self._shares * size))))
            matrices = np.random.default_rng(0).multinomial(size, self._shares, _MATRIX_DRAWS)
            error = pd.Series(metric.of(Cells(*matrices.T))).std()
        else:
            error = self._ranking_errors[metric.name] * math.sqrt(_RANKING_ROWS / size)
        if metric.name in self._limits:
            return Expectation(value, self._limits[metric.name])
        if not metric.higher_is_better:
            return Expectation(value, math.nan)
        # The reference is a sample too, and a perfect score on it is no promise of one on every chunk.
        error *= math.sqrt(1 + size / len(self._labels))
        if metric.high == 1:
            error = max(error, 1 / size + 1 / len(self._labels))
        return Expectation(value, max(value - STANDARD_ERRORS * error, metric.low))

    @cached_property
    def _ranking_errors(self) -> pd.Series:
        metrics = [metric for metric in self._metrics if not isinstance(metric, CellMetric)]
        samples = np.random.default_rng(0).integers(len(self._labels), size=(_RANKING_DRAWS, _RANKING_ROWS))
        scores, predictions = self._rows.scores, self._rows.predictions
        draws = [
            evaluate(metrics, Rows.of(scores[rows], predictions[rows]), self._labels[rows])
            for rows in samples
        ]
        return pd.DataFrame(draws).std()


def check_limits(limits: Mapping[str, float] | None, metrics: Sequence[Metric]) -> dict[str, float]:
    if limits is not None and not isinstance(limits, Mapping):
        raise InputError(f"limits must map metrics to floors, such as {{'f1': 0.8}}, but is {limits!r}.")
    by_name = {fold(metric.name): metric for metric in metrics}
    checked: dict[str, float] = {}
    for name, limit in (limits or {}).items():
        metric = by_name.get(fold(name))
        if metric is None:
            choices = suggestion(name, [metric.name for metric in metrics])
            raise InputError(f"There is a limit for {name!r}, which is not among the metrics. {choices}")
        if not (isinstance(limit, Real) and metric.low <= float(limit) <= metric.high):
            raise InputError(
                f"The limit for {name} must lie from {metric.low:g} to {metric.high:g}: {limit!r}."
            )
        if _grows_with_rows(metric):
            raise InputError(
                f"{name} grows with a chunk's rows, so a fixed limit would flag every small chunk. "
                "Set the limit on a rate, or on a value per row."
            )
        checked[metric.name] = float(limit)
    return checked


def _grows_with_rows(metric: Metric) -> bool:
    if not isinstance(metric, CellMetric):
        return False
    cells = np.array([307.0, 101.0, 53.0, 541.0])
    return not np.isclose(metric.of(Cells(*cells)), metric.of(Cells(*(2 * cells))), equal_nan=True)
