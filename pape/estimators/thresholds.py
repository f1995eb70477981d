"""A binary forecast's metrics at every threshold. What is expected of a row does not depend on the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pape.base.arrays import Floats, Ints
from pape.base.notices import Notice
from pape.errors import InputError
from pape.metrics.confusion import PRECISION, RECALL, CellMetric, Cells
from pape.metrics.definitions import Metric, MetricSpecs, evaluate
from pape.problems import inputs
from pape.problems.binary import Binary
from pape.uncertainty.forecast import Forecast
from pape.uncertainty.predictive import MomentMixture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THRESHOLD_METRICS = ("precision", "recall", "f1", "predicted_positive_rate")
_SEARCHED = 1_000  # thresholds, for one that meets a target
# The model error is smooth in the threshold. It is worked out at these shares of the rows, and interpolated.
_TAIL = np.geomspace(0.002, 0.06, 5)
_KNOTS = np.concatenate([_TAIL, np.linspace(0, 1, 11), 1 - _TAIL])


class _Sweep:
    """The confusion matrix at any threshold, and the covariance of its TP and FN."""

    def __init__(self, forecast: Forecast) -> None:
        rows = forecast.rows
        self._forecast = forecast
        self._order = np.argsort(rows.scores, kind="stable")
        self.scores = rows.scores[self._order]
        p = forecast.expected[:, 0]
        g = rows.weights[:, None]
        self._positives = self._running(rows.weights * p)
        self._negatives = self._running(rows.weights * (1 - p))
        self._noise = self._running(forecast.noise.by_row(forecast.expected, forecast.on_unlabelled(g)))
        # A row of the same score as a knot's falls on its side, so that the rows' order changes nothing.
        edges = np.quantile(self.scores, _KNOTS, method="lower")
        self._knots = np.unique([0, *np.searchsorted(self.scores, edges, side="right")])
        self._whole_error = forecast.model_error(g)
        self._errors = np.array([self._model_errors(count) for count in self._knots]).T

    def quantiles(self, metric: Metric, thresholds: Floats, levels: Sequence[float]) -> list[Floats]:
        """The estimate, and then the realized value's quantiles, by the delta method."""
        forecast = self._forecast
        if isinstance(metric, CellMetric):
            passed = np.searchsorted(self.scores, thresholds, side="right")
            fn, tn = self._positives[passed], self._negatives[passed]
            cells = Cells(self._positives[-1] - fn, self._negatives[-1] - tn, fn, tn)
            values = metric.of_cells(cells)
            of_tp, of_fn = metric.slopes(cells, forecast.rows.weights.mean())
            tp_variance, fn_variance, covariance = self._covariances(passed)
            variances = of_tp**2 * tp_variance + of_fn**2 * fn_variance + 2 * of_tp * of_fn * covariance
        else:  # It judges the scores, whatever the threshold.
            g = metric.gradient(forecast.rows, forecast.expected)
            values = np.full(
                len(thresholds), evaluate([metric], forecast.rows, forecast.expected)[metric.name]
            )
            variances = np.full(len(thresholds), forecast.label_noise(g) + forecast.model_error(g))
        mixture = MomentMixture(metric.low, metric.high, values, variances.clip(0), np.ones(len(values)))
        return [
            values,
            *(np.where(variances > 0, mixture.component_quantiles(one), values) for one in levels),
        ]

    def spread_thresholds(self, count: int) -> Floats:
        """From one that flags every row, with about as many rows between any two."""
        inner = np.quantile(self.scores, np.arange(1, count) / count, method="lower")
        return np.unique([0.0, *inner])

    def _running(self, values: Floats) -> Floats:
        return np.append(0, values[self._order].cumsum())

    def _model_errors(self, passed: int) -> Floats:
        """The SDs of TP and FN, and their correlation, if so many rows are not flagged."""
        weights = self._forecast.rows.weights
        of_fn = np.zeros(len(weights))
        of_fn[self._order[:passed]] = weights[self._order[:passed]]
        of_tp = weights - of_fn
        *variances, opposed = (self._forecast.model_error(g[:, None]) for g in (of_tp, of_fn, of_tp - of_fn))
        sds = np.sqrt(variances)
        return np.append(sds, np.clip((self._whole_error - opposed) / 4 / (sds.prod() or np.inf), -1, 1))

    def _covariances(self, passed: Ints) -> tuple[Floats, Floats, Floats]:
        tp_sd, fn_sd, correlation = (np.interp(passed, self._knots, row) for row in self._errors)
        noise = self._noise[passed]
        return self._noise[-1] - noise + tp_sd**2, noise + fn_sd**2, correlation * tp_sd * fn_sd


class ThresholdChoice(NamedTuple):
    """A threshold that meets a target, and what is expected there. `bound` is what the target's metric should reach."""

    threshold: float
    precision: float
    recall: float
    bound: float


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """`table` has a row for each threshold and metric. A row is predicted positive if its score is above it."""

    table: pd.DataFrame
    confidence: float
    _sweep: _Sweep = field(repr=False)
    warnings: Sequence[Notice] = ()
    """The chunk's, which hold at every threshold."""

    @classmethod
    def of(
        cls, forecast: Forecast, metrics: MetricSpecs | None, thresholds: Any, confidence: float
    ) -> "ThresholdCurve":
        inputs.require_confidence(confidence)
        sweep = _Sweep(forecast)
        if isinstance(thresholds, Integral) and int(thresholds) > 1:
            cuts = sweep.spread_thresholds(int(thresholds))
        else:
            cuts = inputs.read_numbers(np.atleast_1d(thresholds), "thresholds")
            inputs.refuse(
                (cuts < 0) | (cuts > 1), "thresholds", "outside [0, 1]", "Give probabilities, or a count."
            )
        parts = []
        for metric in Binary().metrics(THRESHOLD_METRICS if metrics is None else metrics):
            values, lower, upper = sweep.quantiles(metric, cuts, [(1 - confidence) / 2, (1 + confidence) / 2])
            columns = {"estimate": values, "lower": np.fmin(lower, values), "upper": np.fmax(upper, values)}
            parts.append(pd.DataFrame({"threshold": cuts, "metric": metric.name, **columns}))
        return cls(pd.concat(parts, ignore_index=True), confidence, sweep)

    def meeting(
        self, *, precision: float | None = None, recall: float | None = None
    ) -> ThresholdChoice | None:
        """The threshold at which the chunk reaches one target with the curve's confidence; None if there is none.

        For precision it is the lowest such threshold, and for recall the highest, so as to give up least of the other.
        """
        if (precision is None) == (recall is None):
            raise InputError("Give one target: precision or recall.")
        metric, target = (RECALL, recall) if precision is None else (PRECISION, precision)
        assert target is not None
        inputs.require_share(target, f"The target of {metric.name}", 0.9)
        cuts = self._sweep.spread_thresholds(_SEARCHED)
        _, bounds = self._sweep.quantiles(metric, cuts, [1 - self.confidence])
        if not len(met := np.flatnonzero(bounds >= target)):
            return None
        best = met[0 if metric is PRECISION else -1]
        values = (self._sweep.quantiles(one, cuts[[best]], [])[0].item() for one in (PRECISION, RECALL))
        return ThresholdChoice(float(cuts[best]), next(values), next(values), float(bounds[best]))

    def plot(self) -> "Figure":
        """A panel for each metric, with its interval."""
        from pape.base.figures import BLUE, NotebookFigure

        groups = self.table.sort_values("threshold", kind="stable").groupby("metric", sort=False)
        figure = NotebookFigure(figsize=(7, 0.7 + 1.7 * len(groups)), layout="constrained")
        panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
        for panel, (name, rows) in zip(panels, groups, strict=True):
            band = f"{100 * self.confidence:g}% interval"
            panel.plot(rows["threshold"], rows["estimate"], color=BLUE, label="estimate")
            panel.fill_between(
                *(rows[key] for key in ("threshold", "lower", "upper")), color=BLUE, alpha=0.2, label=band
            )
            panel.set_ylabel(str(name), parse_math=False)
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(alpha=0.25)
        panels[-1].set_xlabel("threshold")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
        )
        return figure
