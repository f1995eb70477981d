"""Which incidents an update announces. Each is announced once."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pape.base.notices import Notice, NoticeKind
from pape.monitoring.chunk_result import ChunkResult
from pape.monitoring.feature_checks import BROKEN_FEATURE_CODES
from pape.monitoring.history.store import ModelResults
from pape.monitoring.status import Health, Incident

_TOO_OLD_TO_ANNOUNCE = pd.Timedelta(weeks=4)
"""So that loading a year of rows does not page anyone. Set by hand."""
_PLACES = {"model": " of the model {model!r}", "segment": " in segment {segment!r}"}


def pop_unnotified(
    results: ModelResults,
    health: Health,
    chunks: Mapping[int, ChunkResult],
    now: pd.Timestamp | None,
    model: str | None = None,
) -> tuple[list[Notice], set[int]]:
    """A notice for each group of incidents that is new, and their chunks in the table.

    `chunks` are the table's, by their stored numbers. `now` is the newest of the update's own rows, if it had any.
    `model` is named where the history has several.
    """
    numbers = list(chunks)
    # An alert that was clearly withdrawn is announced again if it returns.
    results.mark_notified((numbers[place] for place in health.clearly_ok_chunks), notified=False)
    notified = results.notified_chunks()
    notices = []
    announced: set[int] = set()
    for group in health.alert_groups():
        places = sorted({point.chunk for incident in group for point in incident.points})
        stored = [numbers[place] for place in places]
        if notified.isdisjoint(stored) and not health.is_long_over(group, _TOO_OLD_TO_ANNOUNCE, now):
            notices.append(_notice(group, _cause([chunks[number] for number in stored]), model))
            announced.update(places)
        results.mark_notified(stored)
    return notices, announced


def _cause(chunks: Sequence[ChunkResult]) -> str:
    """A broken feature if there is one, or else one that holds most of a shift which explains the alert."""
    for chunk in chunks:
        if broken := [notice for notice in chunk.notices if notice.code in BROKEN_FEATURE_CODES]:
            return " " + " ".join(broken[:3])
    first = chunks[0]
    feature, shift = next(iter(first.shift_by_feature.items()), ("", 0))
    by_inputs = any(
        m.alert and abs(m.change_from_inputs) > abs(m.estimate - m.reference) / 2 for m in first.metrics
    )
    return (
        f" The feature that moved most is {feature!r}."
        if by_inputs and shift > first.shift_strength / 3
        else ""
    )


def _notice(group: Sequence[Incident], cause: str, model: str | None) -> Notice:
    first = group[0].points[0]
    metrics = dict.fromkeys(incident.series.metric for incident in group)
    fields = {"metrics": ", ".join(metrics), "period": first.period.partition("/")[0], "cause": cause}
    where = {place: name for place, name in zip(_PLACES, (model, first.segment), strict=True) if name}
    template = (
        "New alert on {metrics}" + "".join(_PLACES[place] for place in where) + ", from {period}.{cause}"
    )
    return NoticeKind("new_alert", template)(**where, **fields)
