"""From a chunk of clean rows to its result: the estimates, their limits, and what labels add to them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.estimators.adapter import Adapter
from pape.estimators.bounds import within_reach
from pape.estimators.plug_in import plug_in_estimates
from pape.estimators.result import CANNOT_TELL, Estimate, Result
from pape.metrics.definitions import Metric, evaluate
from pape.metrics.rows import every_class
from pape.monitoring.arrivals import Arrived
from pape.monitoring.chunk_result import ChunkResult, MetricResult
from pape.monitoring.feature_checks import BROKEN_INPUT_CODES
from pape.monitoring.reference import FittedReference
from pape.shift.label_coverage import UNLABELLED_REGION
from pape.tables.label_times import DAY
from pape.tracking.detector import LabelResidual
from pape.tracking.limits import FEWEST_ROWS, Band
from pape.tracking.replay import NO_DELAY, Chunk, replay

_NOTICEABLE_SHIFT = 0.02  # In total variation. Set by hand; it only decides when features are named.
_ROUNDING = 1e-9
_MOST_OF_A_CLASS = 0.9  # Set by hand: a lender may overrule its model now and then.
_MAX_EXCESS_SDS = 4  # by which one class's labels so far may pass its forecast total. Set by hand.

_TOO_FEW_ROWS = NoticeKind(
    "too_few_rows", "Too few rows to raise an alert: {rows}, where {needed} are needed."
)
_STILL_FILLING = NoticeKind(
    "still_filling", "The period is still filling, so it raises no alert yet.", "note"
)
_NO_ALERT_POSSIBLE = NoticeKind(
    "no_alert_possible",
    "No alert is possible on {metric}: on the reference it is undefined, or within noise of its worst value. "
    "Use larger chunks, or set a limit.",
)
_THIN_SEGMENT = NoticeKind(
    "thin_segment",
    "The reference has too little of this segment, so it is compared with the whole reference.",
)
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
    "labels_contradict_estimate",
    "There are already {count:,} labels {label!r}, where {expected:,.0f} were expected in all. The estimates do not "
    "use these labels yet, and so cannot be relied on. With --label-time, the tracker would use them.",
)
_ESTIMATE_RULED_OUT = NoticeKind(
    _LABELS_EXCEED_FORECAST.code,
    "The labels so far rule out the estimate of {metric}. It is moved to the nearest value that they allow, and may "
    "well be past its limit.",
)
_LABELS_NEEDED = NoticeKind("labels_needed", "About {count:,} chosen labels would decide it.", "note")
_CONTRADICTIONS = BROKEN_INPUT_CODES | {_LABELS_EXCEED_FORECAST.code}
"""Every estimate assumes the reference's model, pipeline and concept. These notices say that one has changed."""
_ONE_CLASS_LABELS = NoticeKind(
    "unfair_labels",
    "All {labelled:,} labels so far are alike, or too few to show that they are not, as when one outcome is reported "
    "first. They give the realized values and bound the estimates, but are not otherwise used.",
)


class ReadyChunk(NamedTuple):
    chunk: Chunk
    """With the labels that the method may have."""
    arrived: Arrived


def evaluate_chunks(
    reference: FittedReference, frames: Iterable[pd.DataFrame], now: int | None = None
) -> Iterator[ChunkResult]:
    """The chunks come by segment, and then in time order."""
    for segment, own in groupby(frames, _segment_of):
        estimator = advanced(reference, reference.estimator(segment), now)
        waiting: deque[ReadyChunk] = deque()
        chunks = _handed_on((ready_chunk(reference, rows, now) for rows in own), waiting)
        for number, (_, estimate) in enumerate(
            replay(estimator, chunks, NO_DELAY, lag=estimator.smoothing_lag)
        ):
            labels_needed = partial(estimator.labels_needed, number)
            yield ChunkEvaluator(reference, waiting.popleft(), estimate(), labels_needed).result()
            estimator.forget(number)


def _handed_on(chunks: Iterable[ReadyChunk], waiting: deque[ReadyChunk]) -> Iterator[Chunk]:
    for ready in chunks:
        waiting.append(ready)
        yield ready.chunk


def advanced(reference: FittedReference, estimator: Adapter, now: int | None) -> Adapter:
    if reference.nowcasts and now is not None:
        estimator.advance(now / DAY)
    return estimator


def ready_chunk(
    reference: FittedReference, rows: pd.DataFrame, now: int | None, answers: Floats | None = None
) -> ReadyChunk:
    """Only a method that nowcasts gets labels that are a biased sample. `answers` are as for `Arrivals.as_of`."""
    answers = np.full(len(rows), np.nan) if answers is None else answers
    arrived = reference.arrivals.as_of(rows, now, reference.stats(_segment_of(rows)).labels, answers)
    timing = arrived.timing if reference.nowcasts else None
    is_given = arrived.fair | (~np.isnan(timing.label_time) if timing else False)
    chunk = reference.chunk(
        rows.assign(label=arrived.labels), np.where(is_given, arrived.labels, np.nan), timing
    )
    return ReadyChunk(chunk, arrived)


class ChunkEvaluator:
    """`estimates` are the method's for the chunk, and `labels_needed` asks it how many would settle them."""

    def __init__(
        self,
        reference: FittedReference,
        ready: ReadyChunk,
        estimates: Result,
        labels_needed: Callable[[], int | None],
        filling: bool = False,
    ) -> None:
        if missing := [metric.name for metric in reference.metrics if metric.name not in estimates]:
            raise InputError(
                f"{reference.method.name} gave no estimate of {missing}. Take them out of metrics."
            )
        chunk, self._arrived = ready
        fair = self._arrived.fair
        self._reference = reference
        self._labels_needed = labels_needed
        self._filling = filling
        self._rows: pd.DataFrame = chunk.source
        self._segment = _segment_of(self._rows)
        self._stats = reference.stats(self._segment)
        self._bands = self._stats.limits.at(len(self._rows))
        self._label_free = estimates.label_free_forecast or estimates.forecast

        labels = self._arrived.labels
        problem = reference.schema.problem
        outputs = problem.rows(chunk.scores, chunk.predictions)
        has_label = ~np.isnan(labels)
        self._n_labelled = int(has_label.sum())
        self._is_fully_labelled = bool(has_label.all())
        self._labels_are_usable = bool(fair.any())
        # Labels that are known to have come one class first give no realized value.
        self._known = np.flatnonzero(fair if fair.any() else has_label & self._arrived.could_be_fair)
        self._labelled = outputs.take(self._known)
        self._terms = problem.terms(self._labelled, labels[self._known])

        self._is_set_aside = ~np.isnan(self._arrived.held) & np.isnan(chunk.labels)
        self._estimates = estimates
        if self._is_set_aside.any():
            self._estimates = within_reach(estimates, problem, reference.metrics, outputs, self._arrived.held)
        self._region = estimates.unlabelled_region
        if self._is_fully_labelled:
            self._region = None
        elif not estimates.label_free_forecast and fair.any():
            expected = self._label_free.expected if self._label_free else chunk.scores
            self._region = reference.unlabelled_region(self._rows, fair, expected)

    def result(self) -> ChunkResult:
        rows = self._rows
        positions = rows.get("position", rows.index)
        diagnostics = self._estimates.diagnostics
        defined = [
            metric for metric in self._reference.metrics if not math.isnan(self._estimates[metric.name].value)
        ]
        metrics = [self._with_labels(metric, self._estimated(metric)) for metric in self._reference.metrics]
        notices = [*self._notices(), *self._label_notices(metrics), *self._notices_of_held_labels(metrics)]
        is_contradicted = any(notice.code in _CONTRADICTIONS for notice in notices)
        if self._estimates.cannot_tell and not is_contradicted and (needed := self._labels_needed()):
            notices.append(_LABELS_NEEDED(count=needed))
        metrics = (
            list(map(self._without_unchecked, self._reference.metrics, metrics)) if self._region else metrics
        )
        return ChunkResult(
            start=int(positions.min()),
            stop=int(positions.max()) + 1,
            rows=len(rows),
            labelled_rows=self._n_labelled,
            segment=self._segment,
            period=rows["period"].iloc[0] if "period" in rows else None,
            first_time=rows["time"].min().isoformat() if "time" in rows else None,
            last_time=rows["time"].max().isoformat() if "time" in rows else None,
            first_instant=rows["instant"].min().isoformat() if "time" in rows else None,
            filling=self._filling,
            can_alert=any(map(self._can_alert, defined)),
            is_uncertain=self._estimates.cannot_tell or is_contradicted,
            effective_sample_size=diagnostics.effective_sample_size if diagnostics else math.nan,
            shift_strength=diagnostics.shift if diagnostics else math.nan,
            outside_support=diagnostics.outside_support if diagnostics else math.nan,
            shift_by_feature=self._shift_by_feature(),
            metrics=[metric.without_alerts() for metric in metrics] if self._filling else metrics,
            notices=notices,
        )

    def _estimated(self, metric: Metric) -> MetricResult:
        estimate = self._estimates[metric.name]
        band = self._bands[metric.name]
        limit, upper_limit = (
            (band.ceiling, math.nan) if math.isnan(band.floor) else (band.floor, band.ceiling)
        )
        sides = [(band.floor, estimate.probability_below), (band.ceiling, estimate.probability_above)]
        beyond = [probability(end) for end, probability in sides if not math.isnan(end)]
        result = MetricResult(
            metric=metric.name,
            estimate=estimate.value,
            lower=estimate.lower,
            upper=estimate.upper,
            reference=band.reference,
            limit=limit,
            upper_limit=upper_limit,
            alert=bool(band.alerts(estimate.value, len(self._rows))),
            probability_below_limit=estimate.probability_below(limit) if beyond else math.nan,
            probability_beyond_limit=sum(beyond) if beyond else math.nan,
            change_from_inputs=estimate.value - band.reference,
        )
        if (forecast := self._estimates.label_free_forecast) is None:
            return result
        label_free = evaluate([metric], forecast.rows, forecast.expected)[metric.name]
        return replace(
            result,
            change_from_inputs=label_free - band.reference,
            change_unexplained=estimate.value - label_free,
        )

    def _with_labels(self, metric: Metric, result: MetricResult) -> MetricResult:
        if not len(self._known):
            return result
        result = replace(result, realized=evaluate([metric], self._labelled, self._terms)[metric.name])
        if not self._labels_are_usable:
            return result
        if self._label_free:
            result = replace(
                result, residual=LabelResidual.of(metric, self._label_free, self._known, self._terms)
            )
        if len(self._known) < FEWEST_ROWS:
            return result

        band = self._stats.limits.at(len(self._known))[metric.name]
        expected = self._expected_of_labelled(metric)
        from_inputs = expected.value - band.reference
        # Rows that were expected to do worse than the rest of their chunk, as chosen ones are, get that much room.
        subsample_offset = np.nan_to_num(result.change_from_inputs - from_inputs, posinf=0, neginf=0)
        values = np.array([result.realized, result.realized + subsample_offset])
        result = replace(
            result,
            realized_alert=bool(band.alerts(values, len(self._known)).all()),
            outside_interval=_is_outside(result.realized, expected),
        )
        if self._reference.needs.labels or not (self._label_free or self._is_fully_labelled):
            return result
        return replace(
            result, change_from_inputs=from_inputs, change_unexplained=result.realized - expected.value
        )

    def _without_unchecked(self, metric: Metric, result: MetricResult) -> MetricResult:
        """Labels that leave out a region check no interval.

        If they leave out a predicted class, a metric such as F1 is nothing like the chunk's on them, and is not shown.
        """
        result = replace(result, outside_interval=None)
        if result.realized_alert or not (len(self._known) and self._lacks_predicted_class):
            return result
        if self._label_free and not metric.grows_with_rows:
            on_labelled = self._expected_of_labelled(metric).value
            on_all = evaluate([metric], self._label_free.rows, self._label_free.expected)[metric.name]
            if abs(on_labelled - on_all) <= abs(result.reference - result.limit):
                return result
        return replace(result, realized=math.nan)

    @property
    def _lacks_predicted_class(self) -> bool:
        assert self._region is not None
        shares = pd.Series(self._region.rows).groupby(self._rows["prediction"].to_numpy()).mean()
        return bool(self._reference.schema.problem.classes and (shares > _MOST_OF_A_CLASS).any())

    def _expected_of_labelled(self, metric: Metric) -> Estimate:
        """The label-free estimate for the labelled rows alone; NaN if the method cannot give one."""
        if self._is_fully_labelled and not self._reference.needs.labels:
            return self._estimates[metric.name]
        if self._label_free is None:
            return Estimate(math.nan)
        estimates, _ = plug_in_estimates(
            self._label_free.take(self._known), [metric], self._reference.confidence
        )
        return estimates[metric.name]

    def _can_alert(self, metric: Metric) -> bool:
        band: Band = self._bands[metric.name]
        return (
            metric.name in self._reference.given_limits
            or band.floor > metric.low
            or band.ceiling < metric.high
        )

    def _shift_by_feature(self) -> dict[str, float]:
        """The segment is left out, since it differs from the reference by design."""
        if not (found := self._estimates.diagnostics) or found.shift < _NOTICEABLE_SHIFT:
            return {}
        segment_column = self._reference.schema.roles.segment
        return {name: share * found.shift for name, share in found.drivers.items() if name != segment_column}

    def _notices(self) -> Iterator[Notice]:
        of_reference = self._reference.notices(self._segment)
        yield from of_reference
        left_out = [notice.code for notice in of_reference] + [CANNOT_TELL.code] * self._is_fully_labelled
        left_out.append(UNLABELLED_REGION.code)  # The method knows the classes only by their numbers.
        if self._region:
            yield self._region.notice(self._reference.schema.problem)
        yield from (notice for notice in self._estimates.warnings if notice.code not in left_out)
        if self._filling:
            yield _STILL_FILLING()
        elif len(self._rows) < FEWEST_ROWS:
            yield _TOO_FEW_ROWS(rows=len(self._rows), needed=FEWEST_ROWS)
        else:
            cannot_alert = [metric for metric in self._reference.metrics if not self._can_alert(metric)]
            yield from (_NO_ALERT_POSSIBLE(metric=metric.name) for metric in cannot_alert)
        if self._segment is not None and self._segment not in self._reference.known_segments:
            yield _THIN_SEGMENT()
        yield from self._reference.broken_features(self._rows, self._segment)

    def _label_notices(self, results: list[MetricResult]) -> Iterator[Notice]:
        if self._n_labelled > (labelled := len(self._known)) and self._arrived.timing:
            yield _STILL_ARRIVING(share=100 * self._n_labelled // len(self._rows) / 100)
        if not labelled:
            return
        if not self._is_fully_labelled:
            yield _PARTLY_LABELLED(labelled=labelled, rows=len(self._rows))
        if not self._labels_are_usable:
            yield _ONE_CLASS_LABELS(labelled=labelled)
        for metric, result in zip(self._reference.metrics, results, strict=True):
            if math.isnan(result.realized) and not math.isnan(result.estimate):
                yield _REALIZED_UNDEFINED(metric=metric.name, reason=metric.undefined_when)

    def _notices_of_held_labels(self, results: list[MetricResult]) -> Iterator[Notice]:
        yield from self._arrived.notices
        held = self._arrived.held
        if n_immature := int((~np.isnan(held)).sum()) - self._n_labelled:
            yield _IMMATURE_LABELS(count=n_immature)
        for result in results if not np.isnan(held).all() else []:
            # Of a range with no distribution in it, which is all that is left of an estimate that was ruled out.
            if math.isnan(result.probability_beyond_limit) and result.lower < result.limit < result.upper:
                yield _ESTIMATE_RULED_OUT(metric=result.metric)
        problem = self._reference.schema.problem
        if not (self._is_set_aside.any() and problem.classes and (forecast := self._estimates.forecast)):
            return
        expected = every_class(forecast.expected).sum(axis=0)
        counts = np.bincount(held[~np.isnan(held)].astype(int), minlength=len(expected))[: len(expected)]
        for label in np.flatnonzero(counts > expected):
            g = np.zeros_like(forecast.expected)
            g[:, min(label, g.shape[1] - 1)] = 1
            sd = math.sqrt(forecast.label_noise(g) + forecast.model_error(g))
            if counts[label] - expected[label] > _MAX_EXCESS_SDS * sd + 2:
                name = problem.spell(np.array([label]))[0]
                yield _LABELS_EXCEED_FORECAST(
                    count=int(counts[label]), label=str(name), expected=float(expected[label])
                )
                return


def _is_outside(realized: float, expected: Estimate) -> bool | None:
    if math.isnan(realized + expected.lower):
        return None
    slack = _ROUNDING * abs(realized)
    return not expected.lower - slack <= realized <= expected.upper + slack


def _segment_of(rows: pd.DataFrame) -> str | None:
    return rows["segment"].iloc[0] if "segment" in rows else None
