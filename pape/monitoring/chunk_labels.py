"""What a chunk's labels add to its estimates: bounds, realized values, checks of the intervals, and notices."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.base.notices import Notice, NoticeKind
from pape.estimators.plug_in import plug_in_estimates
from pape.estimators.result import Estimate, Result
from pape.metrics import Metric, evaluate, every_class
from pape.metrics.regression import SQUARED
from pape.monitoring.chunk_result import MetricResult
from pape.monitoring.reference import FittedReference, outputs_of
from pape.shift.label_coverage import Region
from pape.tracking.detector import LabelResidual
from pape.tracking.limits import FEWEST_ROWS
from pape.tracking.replay import Chunk
from pape.uncertainty.forecast import Forecast

_ROUNDING = 1e-9
_FEWEST_TO_CHECK = 20  # Set by simulation: on fewer labels, a multiclass AUROC's 95% interval covers 85%.
_MOST_OF_A_CLASS = 0.9  # Set by hand: a lender may overrule its model now and then.
# How far a class's labels so far may pass its forecast. Set by hand.
_MAX_EXCESS_SDS, _MAX_EXCESS_LABELS = 4, 2
_SMOOTHING = 1e-3  # Shared among the classes, so that a forecast of 0 makes no label decisive. Set by hand.

CONTRADICTED = "labels_contradict_estimate"
_PARTLY_LABELLED = NoticeKind(
    "partly_labelled",
    "Partly labelled: realized values rest on {labelled:,} of {rows:,} rows, and look worse if hard rows were chosen.",
    "note",
)
_REALIZED_UNDEFINED = NoticeKind("realized_undefined", "Realized {metric} is undefined: {reason}.", "note")
_STILL_ARRIVING = NoticeKind(
    "labels_arriving",
    "Only {share:.0%} of the rows have a label so far, so only an audit's labels give a realized value.",
    "note",
)
_IMMATURE_LABELS = NoticeKind(
    "immature_labels", "Labels that will count once their rows are old enough: {count:,}.", "note"
)
_LABELS_EXCEED_FORECAST = NoticeKind(
    CONTRADICTED,
    "There are already {count:,} labels {label!r}, where {expected:,.0f} were expected in all. The estimates do not "
    "use these labels yet, and so cannot be relied on. With --label-time, the tracker would use them.",
)
_ESTIMATE_RULED_OUT = NoticeKind(
    CONTRADICTED,
    "The labels so far rule out the estimate of {metric}. It is moved to the nearest value that they allow, and may "
    "well be past its limit.",
)


class ReadyChunk:
    """Clean rows, with the labels that count by `now`. `answers` are as for `LabelRule.apply`."""

    def __init__(
        self, reference: FittedReference, rows: pd.DataFrame, now: int | None, answers: Floats | None = None
    ) -> None:
        self.reference = reference
        self.segment = segment_of(rows)
        self.stats = reference.stats(self.segment)
        answers = np.full(len(rows), np.nan) if answers is None else answers
        self.arrived = reference.arrivals.as_of(rows, now, self.stats.labels, answers)
        self.rows = rows.assign(label=self.arrived.labels)
        self.outputs = outputs_of(reference.schema, rows)
        self.given = self.arrived.usable(reference.nowcasts)
        """The labels that the method may have."""

    def for_method(self) -> Chunk:
        timing = self.arrived.timing if self.reference.nowcasts else None
        return self.reference.chunk(self.rows, self.given, timing=timing, source=self)


def segment_of(rows: pd.DataFrame) -> str | None:
    return rows["segment"].iloc[0] if "segment" in rows else None


class ChunkLabels:
    def __init__(self, ready: ReadyChunk, own_estimates: Result) -> None:
        self._ready = ready
        self._reference = reference = ready.reference
        self._problem = reference.schema.problem
        self._arrived = arrived = ready.arrived
        self._own_estimates = own_estimates
        self._label_free = own_estimates.label_free_forecast or own_estimates.forecast
        is_held, has_label = ~np.isnan(arrived.held), ~np.isnan(arrived.labels)
        self._n_held, self.count = int(is_held.sum()), int(has_label.sum())
        self._has_set_aside = bool((is_held & np.isnan(ready.given)).any())
        self.is_complete = bool(has_label.all())

        # Labels that are known to have come one class first give no realized value.
        is_shown = arrived.fair if arrived.fair.any() else has_label & arrived.could_be_fair
        self._known = np.flatnonzero(is_shown)
        self._labelled = ready.outputs.take(self._known)
        self._terms = self._problem.terms(self._labelled, arrived.labels[self._known])
        self._realized = evaluate(reference.metrics, self._labelled, self._terms) if len(self._known) else {}

        self._region = None if self.is_complete else own_estimates.unlabelled_region
        if not (self.is_complete or own_estimates.label_free_forecast) and arrived.fair.any():
            expected = self._label_free.expected if self._label_free else reference.schema.scores(ready.rows)
            self._region = reference.unlabelled_region(ready.rows, arrived.fair, expected)

    def bounded(self, estimates: Result) -> Result:
        """By the labels so far. Once a chunk is complete, a label-free estimate stands beside the realized value."""
        if not self._n_held or (self.is_complete and not self._has_set_aside):
            return estimates
        outputs, held = self._ready.outputs, self._arrived.held
        return estimates.bounded(self._problem, self._reference.metrics, outputs, held)

    def added_to(self, result: MetricResult, metric: Metric) -> MetricResult:
        if not self._realized:
            return result
        result = self._with_labels(metric, replace(result, realized=self._realized[metric.name]))
        return self._without_unchecked(metric, result, self._region) if self._region else result

    def collapse_divergence(self) -> float:
        """The Kullback-Leibler divergence of chance from the label-free forecast, summed over the method's labels.

        In a collapse the model falls to chance: the labels keep their shares, but no longer depend on the scores.
        """
        if not (forecast := self._label_free):
            return math.nan
        is_given = ~np.isnan(self._ready.given)
        if not self._problem.classes:
            # An unrelated label errs by its own prediction's distance from this row's, besides its own normal error.
            ratio = 1 + 2 * forecast.rows.scores.var() / max(forecast.expected[:, SQUARED].mean(), 1e-100)
            return float(is_given.sum() * (ratio - 1 - np.log(ratio)) / 2)
        probabilities = every_class(forecast.expected)
        probabilities = probabilities + _SMOOTHING / probabilities.shape[1]
        chance = probabilities.mean(axis=0)
        return float((np.log(chance / probabilities[is_given]) @ chance).sum())

    def notices(self, estimates: Result, results: list[MetricResult]) -> Iterator[Notice]:
        arrived, n_rows = self._arrived, len(self._ready.rows)
        if self._region:
            yield self._region.notice(self._problem)
        if self.count > len(self._known) and arrived.timing:
            yield _STILL_ARRIVING(share=100 * self.count // n_rows / 100)
        if self._realized and not self.is_complete:
            yield _PARTLY_LABELLED(labelled=len(self._known), rows=n_rows)
        for metric in self._reference.metrics if self._realized else []:
            if math.isnan(self._realized[metric.name]) and not math.isnan(estimates[metric.name].value):
                yield _REALIZED_UNDEFINED(metric=metric.name, reason=metric.undefined_when)
        if self._n_held > self.count:
            yield _IMMATURE_LABELS(count=self._n_held - self.count)
        for result in results if self._n_held else []:
            # All that is left of an estimate that was ruled out is a range, with no distribution in it.
            if math.isnan(result.probability_beyond_limit) and result.lower < result.limit < result.upper:
                yield _ESTIMATE_RULED_OUT(metric=result.metric)
        if self._has_set_aside and self._problem.classes and estimates.forecast:
            yield from self._excess_of_a_class(estimates.forecast)

    def _excess_of_a_class(self, forecast: Forecast) -> Iterator[Notice]:
        held = self._arrived.held
        expected = every_class(forecast.expected).sum(axis=0)
        counts = np.bincount(held[~np.isnan(held)].astype(int), minlength=len(expected))[: len(expected)]
        for label in np.flatnonzero(counts > expected):
            count, mean = int(counts[label]), float(expected[label])
            g = np.zeros_like(forecast.expected)
            g[:, min(label, g.shape[1] - 1)] = 1
            sd = math.sqrt(forecast.label_noise(g) + forecast.model_error(g))
            if count - mean > _MAX_EXCESS_SDS * sd + _MAX_EXCESS_LABELS:
                name = str(self._problem.spell(np.array([label]))[0])
                yield _LABELS_EXCEED_FORECAST(count=count, label=name, expected=mean)
                return

    def _with_labels(self, metric: Metric, result: MetricResult) -> MetricResult:
        if not self._arrived.fair.any():
            return result
        if self._label_free:
            residual = LabelResidual.of(metric, self._label_free, self._known, self._terms)
            result = replace(result, residual=residual)
        if (count := int(np.count_nonzero(self._labelled.weights))) < _FEWEST_TO_CHECK:
            return result
        prior = self._own_estimates.prior_forecast
        foreseen = self._expected_of_labelled(metric, prior or self._label_free)
        result = replace(result, outside_interval=_is_outside(metric, result.realized, foreseen, count))
        if count < FEWEST_ROWS:
            return result

        band = self._ready.stats.limits.of(self._labelled)[metric.name]
        expected = self._expected_of_labelled(metric, self._label_free) if prior else foreseen
        from_inputs = expected.value - band.reference
        # Rows that were expected to do worse than the rest of their chunk, as chosen ones are, get that much room.
        subsample_offset = np.nan_to_num(result.change_from_inputs - from_inputs, posinf=0, neginf=0)
        values = np.array([result.realized, result.realized + subsample_offset])
        result = replace(result, realized_alert=bool(band.alerts(values, len(self._known)).all()))
        if self._reference.needs.labels or not (self._label_free or self.is_complete):
            return result
        unexplained = result.realized - expected.value
        return replace(result, change_from_inputs=from_inputs, change_unexplained=unexplained)

    def _without_unchecked(self, metric: Metric, result: MetricResult, region: Region) -> MetricResult:
        """Labels that leave out a region check no interval.

        If they leave out a predicted class, a metric such as F1 is nothing like the chunk's on them, and is not shown.
        """
        result = replace(result, outside_interval=None)
        shares = pd.Series(region.rows).groupby(self._ready.outputs.predictions).mean()
        if result.realized_alert or not (self._problem.classes and (shares > _MOST_OF_A_CLASS).any()):
            return result
        if self._label_free and not metric.grows_with_rows:
            on_labelled = self._expected_of_labelled(metric, self._label_free).value
            on_all = self._label_free.values([metric])[metric.name]
            if abs(on_labelled - on_all) <= abs(result.reference - result.limit):
                return result
        return replace(result, realized=math.nan)

    def _expected_of_labelled(self, metric: Metric, forecast: Forecast | None) -> Estimate:
        """For the labelled rows alone, by a forecast that has not seen their labels; NaN if the method has none."""
        if self.is_complete and not self._reference.needs.labels:
            return self._own_estimates[metric.name]
        if forecast is None:
            return Estimate(math.nan)
        # A part of the tracker's forecast keeps its variance, but not the shape of its distribution.
        of_labelled = forecast if len(self._known) == len(forecast.rows) else forecast.take(self._known)
        estimates, _ = plug_in_estimates(of_labelled, [metric], self._reference.confidence)
        return estimates[metric.name]


def _is_outside(metric: Metric, realized: float, expected: Estimate, count: int) -> bool | None:
    if math.isnan(realized + expected.lower):
        return None
    # A continuity correction: few rows often score a perfect 1, which a continuous interval never reaches.
    slack = 1 / count if realized == metric.high == 1 else _ROUNDING * abs(realized)
    return not expected.lower - slack <= realized <= expected.upper + slack
