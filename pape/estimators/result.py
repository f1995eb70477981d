"""What `estimate` returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter, gt, lt
from typing import Any

import pandas as pd

from pape.base.arrays import Floats
from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.estimators.bounds import Bounds, clip_intervals
from pape.estimators.thresholds import ThresholdCurve
from pape.metrics import Metric, MetricSpecs, Rows
from pape.problems import Problem
from pape.shift.diagnostics import OUTSIDE_SUPPORT, Diagnostics
from pape.shift.label_coverage import Region
from pape.uncertainty.forecast import Forecast
from pape.uncertainty.predictive import Clipped, Predictive

UNDEFINED = NoticeKind("metric_undefined", "{metric} is undefined: {reason}.")
CANNOT_TELL = NoticeKind(
    "cannot_tell",
    "The estimates are too uncertain to call the model healthy: the interval for {name} is {times:.0f} times as "
    "wide as sampling error alone would make it. Label some of these rows, or use a more recent reference.",
)


@dataclass(frozen=True)
class Estimate:
    """One metric on one chunk.

    `lower` and `upper` bound the realized value, and are NaN for methods without intervals. `reason` says
    why `value` is NaN, if it is. `worst_case` and `best_case` are the values with the least and the most
    favourable labels on the rows outside the reference's support.
    """

    value: float
    lower: float = math.nan
    upper: float = math.nan
    reason: str | None = None
    worst_case: float = math.nan
    best_case: float = math.nan
    _predictive: Predictive | Clipped | None = field(default=None, repr=False, compare=False)

    @classmethod
    def within(cls, value: float, predictive: Predictive | None, confidence: float | None) -> "Estimate":
        if predictive is None or confidence is None:
            return cls(value)
        lower, upper = predictive.quantile((1 - confidence) / 2), predictive.quantile((1 + confidence) / 2)
        return cls(value, min(lower, value), max(upper, value), _predictive=predictive)

    def clipped(self, low: float, high: float) -> "Estimate":
        """To the values that are still possible, as by `clip_intervals`."""
        ends, is_ruled_out = clip_intervals(self.value, self.lower, self.upper, low, high)
        value, lower, upper = ends.tolist()
        predictive = (
            None if math.isnan(lower) else Clipped(None if is_ruled_out else self._predictive, low, high)
        )
        return replace(self, value=value, lower=lower, upper=upper, _predictive=predictive)

    def probability_below(self, limit: float) -> float:
        """The probability that the realized value is below `limit`; NaN for methods without intervals."""
        return math.nan if self._predictive is None else self._predictive.probability(lt, limit)

    def probability_above(self, limit: float) -> float:
        """The same, for a metric of which more is worse."""
        return math.nan if self._predictive is None else self._predictive.probability(gt, limit)


@dataclass(frozen=True, eq=False)
class Result(Mapping[str, Estimate]):
    """A mapping from metric name to `Estimate`. `warnings` is empty when all is well."""

    _estimates: dict[str, Estimate]
    warnings: list[Notice] = field(default_factory=list)
    diagnostics: Diagnostics | None = None
    forecast: Forecast | None = None
    label_free_forecast: Forecast | None = None
    """From a method that corrects a forecast with labels: what it expected before any."""
    prior_forecast: Forecast | None = None
    """From the same, if the chunk has labels: what it expected from earlier chunks' labels alone."""
    unlabelled_region: Region | None = None
    """From a method that looks for one."""
    bounds: Bounds | None = None
    """If the chunk has labels."""

    @property
    def cannot_tell(self) -> bool:
        """Whether the estimates are too uncertain to act on. A warning then says why."""
        return any(notice.code == CANNOT_TELL.code for notice in self.warnings)

    def __getitem__(self, metric: str) -> Estimate:
        return self._estimates[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        frame = self.to_frame()
        if not any(notice.code == OUTSIDE_SUPPORT.code for notice in self.warnings):
            frame = frame.drop(columns=["worst_case", "best_case"])  # They would pass for a wider interval.
        table = frame.dropna(axis=1, how="all").round(4).to_string(index=False)
        return "\n".join([table, *(f"{notice.severity.title()}: {notice}" for notice in self.warnings)])

    def bounded(self, problem: Problem, metrics: Sequence[Metric], rows: Rows, labels: Floats) -> "Result":
        """With each estimate and interval cut to what the `labels` allow. They are NaN where unknown."""
        bounds, estimates = Bounds(problem, rows, labels, self.forecast), dict(self)
        for metric in (metric for metric in metrics if not math.isnan(self[metric.name].value)):
            estimate = self[metric.name]
            least, most = min(estimate.value, estimate.lower), max(estimate.value, estimate.upper)
            low, high = bounds.of(metric, least, most)
            if least < low or high < most:
                estimates[metric.name] = estimate.clipped(low, high)
        return replace(self, _estimates=estimates, bounds=bounds)

    def by_threshold(
        self, metrics: MetricSpecs | None = None, thresholds: Any = 100, confidence: float = 0.95
    ) -> ThresholdCurve:
        """A binary model's metrics on this chunk at other thresholds: so many, spread over its scores, or those listed.

        By default the metrics are precision, recall, F1 and the share of rows that are predicted positive.
        Listed thresholds are probabilities, like `threshold`. Those of the curve are in the unit of the scores.
        """
        if self.forecast is None or self.forecast.rows.predictions.dtype != bool:
            raise InputError(
                "Thresholds need a binary model, and a method that forecasts each row, as DoublyRobust does."
            )
        curve = ThresholdCurve.of(self.forecast, self.bounds, metrics, thresholds, confidence)
        return replace(curve, warnings=[one for one in self.warnings if one.code != UNDEFINED.code])

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric."""
        details = ["lower", "upper", "worst_case", "best_case", "reason"]
        rows = [(name, *attrgetter("value", *details)(estimate)) for name, estimate in self.items()]
        return pd.DataFrame(rows, columns=["metric", "estimate", *details])
