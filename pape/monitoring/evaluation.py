"""From a chunk of clean rows to its result: the estimates, their limits, and what labels add to them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import pandas as pd
from tqdm import tqdm

from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.estimators.adapter import Adapter
from pape.estimators.result import CANNOT_TELL, UNDEFINED, Estimate, Result
from pape.metrics import Metric
from pape.monitoring.checks import BROKEN_INPUT_CODES
from pape.monitoring.chunk_labels import CONTRADICTED, ChunkLabels, ReadyChunk, segment_of
from pape.monitoring.chunk_result import ChunkResult, MetricResult
from pape.monitoring.reference import FittedReference
from pape.shift.label_coverage import UNLABELLED_REGION
from pape.tables.times import DAY
from pape.tracking.limits import FEWEST_ROWS
from pape.tracking.replay import NO_DELAY, Step, replay

track = partial(tqdm, disable=None, delay=1, leave=False)
"""A progress bar, shown only on a terminal."""
_NOTICEABLE_SHIFT = 0.02  # In total variation. Set by hand; it only decides when features are named.

_TOO_FEW_ROWS = NoticeKind(
    "too_few_rows", "Too few rows to raise an alert: {rows}, where {needed} are needed."
)
_STILL_FILLING = NoticeKind(
    "still_filling", "The period is still filling, so it raises no alert yet.", "note"
)
_NO_ALERT_POSSIBLE = NoticeKind(
    "no_alert_possible",
    "No alert is possible on {metric}: its limit is undefined, or is the worst possible value. "
    "Use larger chunks, set a limit, or leave the metric out.",
)
_THIN_SEGMENT = NoticeKind(
    "thin_segment",
    "The reference has too little of this segment, so it is compared with the whole reference.",
)
_WEIGHTLESS = NoticeKind("zero_weights", "Every row has a weight of 0, so no metric has a value.")
_LABELS_NEEDED = NoticeKind("labels_needed", "About {count:,} chosen labels would decide it.", "note")
OF_ALERTS = {kind.code for kind in (_TOO_FEW_ROWS, _NO_ALERT_POSSIBLE, UNDEFINED)}
_CONTRADICTIONS = BROKEN_INPUT_CODES | {CONTRADICTED}
"""Every estimate assumes the reference's model, pipeline and concept. These notices say that one has changed."""


def evaluate_chunks(
    reference: FittedReference, frames: Iterable[pd.DataFrame], now: int | None, has_labels: bool
) -> Iterator[tuple[Result, ChunkResult]]:
    """The chunks come by segment, and then in time order."""
    # Chunks wait in memory only if later labels, or their absence, could revise them.
    waits = has_labels or reference.nowcasts or reference.schema.unreported is not None
    lag = reference.needs.smoothing_lag if waits else 0
    for segment, own in groupby(frames, segment_of):
        estimator = reference.estimator(segment)
        chunks = (ReadyChunk(reference, rows, now) for rows in own)
        for number, (chunk, estimate) in enumerate(run_method(reference, estimator, chunks, now, lag)):
            yield evaluate_chunk(chunk.source, estimate(), partial(estimator.labels_needed, number))
            estimator.forget(number)


def run_method(
    reference: FittedReference, method: Adapter, chunks: Iterable[ReadyChunk], now: int | None, lag: int = 0
) -> Iterator[Step]:
    if reference.nowcasts and now is not None:
        method.advance(now / DAY)
    return replay(method, map(ReadyChunk.for_method, chunks), NO_DELAY, lag=lag)


def evaluate_chunk(
    ready: ReadyChunk, estimates: Result, labels_needed: Callable[[], int | None], filling: bool = False
) -> tuple[Result, ChunkResult]:
    """The method's `estimates` within the labels' bounds, and the result. `labels_needed` asks the method."""
    reference, rows = ready.reference, ready.rows
    if missing := [metric.name for metric in reference.metrics if metric.name not in estimates]:
        raise InputError(f"{reference.method.name} gave no estimate of {missing}. Take them out of metrics.")
    if not ready.outputs.weights.any():
        estimates = Result(dict.fromkeys(estimates, Estimate(math.nan)), [_WEIGHTLESS()])
    labels = ChunkLabels(ready, estimates)
    estimates = labels.bounded(estimates)
    results = [labels.added_to(_estimated(ready, metric, estimates), metric) for metric in reference.metrics]

    notices = [*_notices(ready, estimates, results, labels.is_complete, filling)]
    notices += labels.notices(estimates, results)
    is_contradicted = any(notice.code in _CONTRADICTIONS for notice in notices)
    if estimates.cannot_tell and not is_contradicted and (needed := labels_needed()):
        notices.append(_LABELS_NEEDED(count=needed))

    positions, found = rows.get("position", rows.index), estimates.diagnostics
    drivers = found.drivers if found and found.shift >= _NOTICEABLE_SHIFT else {}
    shift = found.shift if found else math.nan
    by_design = reference.schema.roles.segment  # It always differs from the reference.
    return estimates, ChunkResult(
        start=int(positions.min()),
        stop=int(positions.max()) + 1,
        rows=len(rows),
        labelled_rows=labels.count,
        segment=ready.segment,
        period=rows["period"].iloc[0] if "period" in rows else None,
        first_time=rows["time"].min() if "time" in rows else None,
        last_time=rows["time"].max() if "time" in rows else None,
        first_instant=rows["instant"].min() if "time" in rows else None,
        filling=filling,
        is_uncertain=estimates.cannot_tell or is_contradicted,
        effective_sample_size=found.effective_sample_size if found else math.nan,
        shift_strength=shift,
        outside_support=found.outside_support if found else math.nan,
        shift_by_feature={name: share * shift for name, share in drivers.items() if name != by_design},
        metrics=[replace(one, alert=False, realized_alert=False) for one in results] if filling else results,
        notices=notices,
        collapse_divergence=labels.collapse_divergence(),
    )


def _estimated(ready: ReadyChunk, metric: Metric, estimates: Result) -> MetricResult:
    estimate, forecast = estimates[metric.name], estimates.label_free_forecast
    label_free = forecast.values([metric])[metric.name] if forecast else estimate.value
    band = ready.stats.limits.of(ready.outputs)[metric.name]
    limit, upper_limit = (band.ceiling, math.nan) if math.isnan(band.floor) else (band.floor, band.ceiling)
    sides = [(band.floor, estimate.probability_below), (band.ceiling, estimate.probability_above)]
    beyond = [probability(end) for end, probability in sides if not math.isnan(end)]
    return MetricResult(
        metric=metric.name,
        estimate=estimate.value,
        lower=estimate.lower,
        upper=estimate.upper,
        reference=band.reference,
        limit=limit,
        upper_limit=upper_limit,
        alert=bool(band.alerts(estimate.value, len(ready.rows))),
        probability_below_limit=estimate.probability_below(limit) if beyond else math.nan,
        probability_beyond_limit=sum(beyond) if beyond else math.nan,
        change_from_inputs=label_free - band.reference,
        change_unexplained=estimate.value - label_free if forecast else math.nan,
    )


def _notices(
    ready: ReadyChunk, estimates: Result, results: list[MetricResult], is_complete: bool, filling: bool
) -> Iterator[Notice]:
    reference, segment = ready.reference, ready.segment
    yield from (of_reference := reference.notices(segment))
    left_out = [notice.code for notice in of_reference] + [CANNOT_TELL.code] * is_complete
    left_out.append(UNLABELLED_REGION.code)  # The method knows the classes only by their numbers.
    yield from (notice for notice in estimates.warnings if notice.code not in left_out)
    if filling:
        yield _STILL_FILLING()
    elif len(ready.rows) < FEWEST_ROWS:
        yield _TOO_FEW_ROWS(rows=len(ready.rows), needed=FEWEST_ROWS)
    else:
        for metric, result in zip(reference.metrics, results, strict=True):
            if not result.can_pass_limit(metric):
                yield _NO_ALERT_POSSIBLE(metric=metric.name)
    if segment is not None and segment not in reference.known_segments:
        yield _THIN_SEGMENT()
    told = {notice.topic for notice in estimates.warnings}
    faults = [*reference.broken_features(ready.rows, segment), *ready.arrived.notices]
    yield from (fault for fault in faults if fault.topic not in told)
