"""A binary forecast's metrics at every threshold. What is expected of a row does not depend on the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from pape.base.arrays import Floats, Ints
from pape.base.notices import Notice
from pape.errors import InputError
from pape.estimators.bounds import Bounds, clip_intervals
from pape.metrics import Metric, MetricSpecs, evaluate
from pape.metrics.binary import PRECISION, RECALL, CellMetric, Cells
from pape.problems import inputs
from pape.problems.binary import Binary, as_logit, is_above, threshold_between
from pape.uncertainty.forecast import Forecast
from pape.uncertainty.predictive import MomentMixture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THRESHOLD_METRICS = ("precision", "recall", "f1", "predicted_positive_rate")
_SEARCHED = 1_000  # thresholds, for one that meets a target. Set by hand, like the knots.
# The model error is smooth in the threshold. It is worked out at these shares of the ROC curve, and interpolated.
_TAIL = np.geomspace(0.002, 0.06, 5)
_KNOTS = np.concatenate([_TAIL, np.linspace(0, 1, 11), 1 - _TAIL])


class _Sweep:
    """The confusion matrix at any threshold, and the covariance of its TP and FN.

    A threshold is given by the number of rows that have `passed`, which are those that it does not flag.
    """

    def __init__(self, forecast: Forecast, bounds: Bounds | None) -> None:
        rows = forecast.rows
        self._forecast, self._bounds = forecast, bounds
        self._order = np.argsort(rows.raw_scores, kind="stable")
        self.scores = rows.raw_scores[self._order]
        self.has_logits = rows.logits is not None
        p = forecast.expected[:, 0]
        g = rows.weights[:, None]
        self._positives = self._running(rows.weights * p)
        self._negatives = self._running(rows.weights * (1 - p))
        self._noise = self._running(forecast.noise.by_row(forecast.expected, forecast.on_unlabelled(g)))
        # Each class makes half of the expected ROC curve's length, however rare it is.
        length = self._positives / (self._positives[-1] or 1) + self._negatives / (self._negatives[-1] or 1)
        self._along_roc = length / length[-1]
        self._knots = np.unique([0, *self._passed_at(_KNOTS), len(rows)])
        self._whole_error = forecast.model_error(g)
        self._errors = np.array([self._model_errors(count) for count in self._knots]).T

    def intervals(self, metric: Metric, passed: Ints, tail: float) -> Floats:
        """The estimates, and the ends of intervals that leave `tail` on each side, by the delta method."""
        forecast = self._forecast
        if isinstance(metric, CellMetric):
            cells = _cells(self._positives, self._negatives, passed)
            values = metric.of_cells(cells)
            of_tp, of_fn = metric.slopes(cells, forecast.rows.weights.mean())
            tp_variance, fn_variance, covariance = self._covariances(passed)
            variances = of_tp**2 * tp_variance + of_fn**2 * fn_variance + 2 * of_tp * of_fn * covariance
        else:  # It judges the scores, whatever the threshold.
            g = metric.gradient(forecast.rows, forecast.expected)
            values = np.full(len(passed), evaluate([metric], forecast.rows, forecast.expected)[metric.name])
            variances = np.full(len(passed), forecast.variance(g))
        mixture = MomentMixture(metric.low, metric.high, values, variances.clip(0), np.ones(len(values)))
        lower, upper = (
            np.where(variances > 0, mixture.component_quantiles(level), values) for level in (tail, 1 - tail)
        )
        ends = np.array([values, np.fmin(lower, values), np.fmax(upper, values)])
        if not (bounds := self._bounds):
            return ends
        low, high = self._range(metric, bounds, passed, ends)
        return np.where(np.isnan(low), ends, clip_intervals(ends[0], ends[1], ends[2], low, high)[0])

    def _range(self, metric: Metric, bounds: Bounds, passed: Ints, ends: Floats) -> tuple[Any, Any]:
        if not isinstance(metric, CellMetric):
            return bounds.of(metric, ends.min(), ends.max())
        weights, p = self._forecast.rows.weights, bounds.terms[:, 0]
        labelled, expected = (
            _cells(self._running(w * p), self._running(w * (1 - p)), passed)
            for w in (weights * ~bounds.unknown, weights)
        )
        unlabelled = self._running(weights * bounds.unknown)
        # A function of the cells peaks where the unlabelled rows on each side of the threshold are of one class.
        # If it is undefined there, as MCC is without a positive, it peaks where the lightest of them differs.
        own = np.where(bounds.unknown & (weights > 0), weights, np.inf)[self._order]
        below, above = (np.minimum.accumulate(np.append(np.inf, each)) for each in (own, own[::-1]))
        flagged = _splits(unlabelled[-1] - unlabelled[passed], above[len(own) - passed])
        rest = _splits(unlabelled[passed], below[passed])
        corners = [Cells(*np.add(labelled, [*one, *other])) for one, other in product(flagged, rest)]
        values = np.array([metric.of_cells(cells) for cells in corners])
        # A custom metric may peak between the corners, so where all are defined they do not rule the forecast out.
        forecast = np.where(np.isnan(values).any(axis=0), np.nan, metric.of_cells(expected))
        return np.fmin.reduce([*values, forecast]), np.fmax.reduce([*values, forecast])

    def spread(self, count: int) -> Ints:
        """At most so many thresholds, evenly along the ROC curve. The last flags the highest score alone."""
        # No threshold flags a probability of 0.
        fewest = np.searchsorted(self.scores, -np.inf if self.has_logits else 0, side="right")
        most = max(fewest, np.searchsorted(self.scores, self.scores[-1]))
        return np.unique([fewest, *self._passed_at(np.linspace(0, 1, count)[1:]).clip(fewest, most)])

    def threshold(self, passed: int) -> float:
        """In the unit in which the scores were given."""
        if not (self.has_logits or (passed and self.scores[passed - 1])):
            return 0.0
        low = self.scores[passed - 1] if passed else -np.inf
        high = self.scores[passed] if passed < len(self.scores) else np.inf
        return threshold_between(float(low), float(high))

    def _passed_at(self, shares: Floats) -> Ints:
        """Rows of one score stay together, so that the rows' order changes nothing."""
        last = np.searchsorted(self._along_roc[1:], shares)
        return np.searchsorted(self.scores, self.scores[last], side="right")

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
        places, knots = self._along_roc[passed], self._along_roc[self._knots]
        tp_sd, fn_sd, correlation = (np.interp(places, knots, row) for row in self._errors)
        noise = self._noise[passed]
        return self._noise[-1] - noise + tp_sd**2, noise + fn_sd**2, correlation * tp_sd * fn_sd


def _cells(positives: Floats, negatives: Floats, passed: Ints) -> Cells:
    """From each class's running total, in the order of the scores."""
    fn, tn = positives[passed], negatives[passed]
    return Cells(positives[-1] - fn, negatives[-1] - tn, fn, tn)


def _splits(total: Floats, lightest: Floats) -> list[tuple[Floats, Floats]]:
    """The weights of positives and negatives, if all rows are of one class, or all but the lightest."""
    parts = 0 * total, np.where(total > 1.5 * lightest, lightest, 0)  # Rounding must not split a single row.
    return [pair for part in parts for pair in [(part, total - part), (total - part, part)]]


class ThresholdChoice(NamedTuple):
    """A threshold that meets a target, and what is expected there. `bound` is what the target's metric should reach."""

    threshold: float
    precision: float
    recall: float
    bound: float


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """`table` has a row for each threshold and metric. A row is predicted positive if its score is above it.

    For logits, each threshold is a logit too, and the table also has its `probability`.
    """

    table: pd.DataFrame
    confidence: float
    _sweep: _Sweep = field(repr=False)
    warnings: Sequence[Notice] = ()
    """The chunk's, which hold at every threshold."""

    @classmethod
    def of(
        cls,
        forecast: Forecast,
        bounds: Bounds | None,
        metrics: MetricSpecs | None,
        thresholds: Any,
        confidence: float,
    ) -> "ThresholdCurve":
        inputs.require_confidence(confidence)
        sweep = _Sweep(forecast, bounds)
        if isinstance(thresholds, Integral) and int(thresholds) > 1:
            passed = sweep.spread(int(thresholds))
            cuts = list(map(sweep.threshold, passed))
            probabilities = scipy.special.expit(cuts) if sweep.has_logits else np.array(cuts)
        else:
            probabilities = inputs.read_numbers(np.atleast_1d(thresholds), "thresholds")
            remedy = "Give probabilities, even for logits, or a count."
            inputs.refuse((probabilities < 0) | (probabilities > 1), "thresholds", "outside [0, 1]", remedy)
            cuts = list(map(as_logit if sweep.has_logits else float, probabilities))
            passed = np.array([np.count_nonzero(~is_above(sweep.scores, cut)) for cut in cuts], dtype=int)
        parts = []
        for metric in Binary().metrics(THRESHOLD_METRICS if metrics is None else metrics):
            values, lower, upper = sweep.intervals(metric, passed, (1 - confidence) / 2)
            columns = {"estimate": values, "lower": lower, "upper": upper}
            columns |= {"probability": probabilities} if sweep.has_logits else {}
            parts.append(pd.DataFrame({"threshold": cuts, "metric": metric.name, **columns}))
        return cls(pd.concat(parts, ignore_index=True), confidence, sweep)

    @property
    def has_logits(self) -> bool:
        return self._sweep.has_logits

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
        sweep = self._sweep
        passed = sweep.spread(_SEARCHED)
        _, bounds, _ = sweep.intervals(metric, passed, 1 - self.confidence)
        if not len(met := np.flatnonzero(bounds >= target)):
            return None
        best = met[0 if metric is PRECISION else -1]
        values = (sweep.intervals(one, passed[[best]], 0.5)[0].item() for one in (PRECISION, RECALL))
        return ThresholdChoice(sweep.threshold(passed[best]), next(values), next(values), float(bounds[best]))

    def plot(self) -> "Figure":
        """A panel for each metric, with its interval."""
        from pape.base.figures import BLUE, NotebookFigure

        groups = self.table.sort_values("threshold", kind="stable").groupby("metric", sort=False)
        figure = NotebookFigure(figsize=(7, 0.7 + 1.7 * len(groups)), layout="constrained")
        panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
        for panel, (name, rows) in zip(panels, groups, strict=True):
            band = f"{100 * self.confidence:g}% interval"
            panel.plot(rows["threshold"], rows["estimate"], color=BLUE, label="estimate")
            panel.fill_between("threshold", "lower", "upper", data=rows, color=BLUE, alpha=0.2, label=band)
            panel.set_ylabel(str(name), parse_math=False)
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(alpha=0.25)
        panels[-1].set_xlabel("threshold, as a logit" if self.has_logits else "threshold")
        handles, _ = panels[0].get_legend_handles_labels()
        figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
        return figure
