"""The one alert rule: what the reference says a metric should be, and how far from that is too far."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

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


class Band(NamedTuple):
    """The values that raise no alert, as numbers or arrays. A side on which the metric improves is NaN."""

    reference: Any
    floor: Any
    ceiling: Any

    def alerts(self, value: Any, size: Any) -> Any:
        """Whether `value`, on a chunk of `size` rows, raises an alert."""
        return ((value < self.floor) | (value > self.ceiling)) & (size >= FEWEST_ROWS)


def default_band(metric: Metric, reference: Any, standard_error: Any, size: Any, reference_size: Any) -> Band:
    """`standard_error` is that of the metric on `size` rows drawn, with replacement, from the reference."""
    # The reference is a sample too, and a perfect score on it is no promise of one on every chunk.
    error = standard_error * np.sqrt(1 + size / reference_size)
    if metric.high == 1:
        error = np.maximum(error, 1 / size + 1 / reference_size)
    elif _grows_with_rows(metric) and metric.low == 0:
        error = np.maximum(error, 1 + size / reference_size)
    floor = np.maximum(reference - STANDARD_ERRORS * error, metric.low)
    ceiling = np.minimum(reference + STANDARD_ERRORS * error, metric.high)
    return _facing(metric, reference, floor, ceiling)


def _facing(metric: Metric, reference: Any, floor: Any, ceiling: Any) -> Band:
    return Band(
        reference,
        floor * math.nan if metric.higher_is_better is False else floor,
        ceiling * math.nan if metric.higher_is_better else ceiling,
    )


class Limits:
    """Each metric's band on chunks of any size, from the reference's rows and any limits that were `given`."""

    def __init__(
        self,
        metrics: Sequence[Metric],
        rows: Rows,
        labels: np.ndarray,
        given: Mapping[str, float] | None = None,
    ) -> None:
        self._metrics, self._rows, self._labels, self._given = metrics, rows, labels, given or {}
        self._shares = np.array(Cells.tally(rows.predictions, labels, np.ones(len(rows)))) / len(rows)
        self._values = evaluate(metrics, rows, labels)
        self._by_size: dict[int, dict[str, Band]] = {}

    def at(self, size: int) -> dict[str, Band]:
        if size not in self._by_size:
            self._by_size[size] = {metric.name: self._band(metric, size) for metric in self._metrics}
        return self._by_size[size]

    def _band(self, metric: Metric, size: int) -> Band:
        value = self._values[metric.name] * (size / len(self._rows) if _grows_with_rows(metric) else 1)
        if (limit := self._given.get(metric.name)) is not None:
            both = metric.higher_is_better is None
            return _facing(metric, value, -abs(limit) if both else limit, abs(limit) if both else limit)
        if isinstance(metric, CellMetric):
            matrices = np.random.default_rng(0).multinomial(size, self._shares, _MATRIX_DRAWS)
            error = pd.Series(metric.of_cells(Cells(*matrices.T))).std()
        else:
            error = self._ranking_errors[metric.name] * math.sqrt(_RANKING_ROWS / size)
        return Band(*map(float, default_band(metric, value, error, size, len(self._rows))))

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
        raise InputError(f"limits must map metrics to numbers, such as {{'f1': 0.8}}, but is {limits!r}.")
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
    return not np.isclose(metric.of_cells(Cells(*cells)), metric.of_cells(Cells(*(2 * cells))), equal_nan=True)
