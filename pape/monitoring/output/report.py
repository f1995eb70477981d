"""What every output tells: is the model in trouble, since when, where, and how sure is that?"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import pandas as pd

from pape.base.names import quoted
from pape.base.notices import Notice
from pape.estimators.needs import NEEDS, Needs
from pape.monitoring.checks import BROKEN_INPUT_CODES
from pape.monitoring.output.phrases import STATES, between, count, in_segments, listed, number, of_model
from pape.monitoring.output.points import ChunkNames, against_limit, describe_worst, place_of, value_of
from pape.monitoring.results import ConceptShift, Summary, TableInfo
from pape.monitoring.status import Incident, MetricSeries, Point, grouped, misses, worst_state
from pape.tracking.limits import FEWEST_ROWS

Heading = Literal["alert", "past alert", "concept shift", "withdrawn", "model", "warning", "note"]
_BY_RANK = attrgetter("rank")
_HEADLINES = {"alert": "In trouble now", "cannot_tell": "Cannot tell", "ok": "No sign of trouble now"}
_WHY_UNRESOLVED = {
    "no_rows": "The segment has no recent rows",
    "no_labels": f"Only labels showed it, and too few have come since (it takes {FEWEST_ROWS} at a time)",
    "not_judged": "Nothing since can be judged",
}


class Event(NamedTuple):
    """People get its message under its heading, and programs get all but the heading."""

    heading: Heading
    code: str
    severity: str
    message: str
    chunks: Sequence[int]
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, notice: Notice, chunks: Sequence[int], heading: Heading | None = None) -> Self:
        severity = notice.kind.severity
        return cls(heading or severity, notice.code, severity, str(notice), chunks, notice.fields)


class Segment:
    """All of a segment's metrics. A run without segments has one, named None."""

    def __init__(self, series: list[MetricSeries]) -> None:
        self.series = series
        self.name = series[0].segment
        self.state = worst_state(series)
        self.incidents = _worst_first(incident for one in series for incident in one.incidents)
        self.rows = sum(point.rows for point in series[0].points)
        self.points = [point for one in series for point in one.points]

    def urgency(self) -> tuple[bool, float, bool, int]:
        """Those in trouble now lead, then by their worst alert. Of those without any, the doubtful lead."""
        severity = max((incident.worst.severity for incident in self.incidents), default=-1)
        return self.state == "alert", severity, self.state in ("suspect", "cannot_tell"), self.rows


class Report:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.names = ChunkNames(summary.points)
        self.chunks = list(self.names.chunks.values())
        self.health = summary.health
        self.status = self.health.verdict.status
        self.series = self.health.series
        self.incidents = _worst_first(self.health.incidents)
        segments = map(Segment, grouped(self.series, "segment").values())
        self.segments = sorted(segments, key=Segment.urgency, reverse=True)
        self.is_segmented = self.segments[0].name is not None
        self.model = self.model_of(self.health.verdict.points[-1])
        self.retired_since = summary.retired.get(self.model or "")
        times = [time for chunk in self.chunks for time in (chunk.first_time, chunk.last_time) if time]
        rows = sum(chunk.rows for chunk in self.chunks)
        self.production = TableInfo(summary.production, rows, *([min(times), max(times)] if times else []))

    def model_of(self, point: Point) -> str | None:
        """None unless a history has several."""
        return point.model or self.summary.model

    @property
    def tone(self) -> str:
        """The status, unless its model is retired. In a timeline, its trouble stands until a successor ends it."""
        is_past = self.retired_since and (self.summary.model or self.status == "ok")
        return "retired" if is_past else self.status

    @property
    def headline(self) -> str:
        if self.tone == "retired":
            return f"The model {quoted([self.model])} no longer serves, since {self.retired_since}"
        models = dict.fromkeys(filter(None, map(self.model_of, self.health.verdict.points)))
        whose = f" (model{'s' * (len(models) > 1)} {quoted(models)})" if models else ""
        return _HEADLINES[self.status] + whose

    @cached_property
    def grounds(self) -> str:
        _, reason, series = self.health.verdict
        which = listed(one.metric for one in series) + in_segments(one.segment for one in series)
        latest = max((one.latest for one in self.health.current), key=_BY_RANK)
        now = self.names.during(latest.chunk)
        match reason:
            case "ongoing":
                text = f"Past the limit since {self._ongoing_since(self.incidents)}: {which}."
                is_seen = any(one.latest.state == "alert" for one in series)
                return text if is_seen else f"{text} Nothing {now} shows that it has ended."
            case "unresolved":
                return f"Nothing shows yet that the last drop has ended: {which}."
            case "suspect":
                return f"Past the limit {now}, but on too few rows to be sure: {which}."
            case "concept":
                return f"Labels show a concept shift for the worse: {which}. No alert is ongoing."
            case "misses":
                recent = max((one.recent_misses for one in series), key=sum)
                record = f"{sum(recent)} of the last {len(recent)}"
                return f"The intervals missed far more often than chance allows ({record}): {which}."
            case "uncertain":
                return f"The estimate cannot be relied on {now}: {which}.{self._what_would_settle(series)}"
            case "not_judged":
                return f"What there is {now} is {STATES[series[0].state]}."
            case "no_limits":
                return f"No alert is possible {now}: {which}. Use larger chunks, or set a limit."
        return self._all_clear(now)

    def _what_would_settle(self, series: list[MetricSeries]) -> str:
        by_chunk = {one.latest.chunk: one.latest.notices for one in series}
        latest = [notice for notices in by_chunk.values() for notice in notices]
        if needed := sum(notice.fields["count"] for notice in latest if notice.code == "labels_needed"):
            return f" About {count(needed, 'chosen label')} would decide it."
        if any(notice.code in BROKEN_INPUT_CODES for notice in latest):
            return " Mend the features or scores that the warnings name, or label every row."
        chooses = NEEDS.get(self.summary.method, Needs()).chooses
        if not chooses and any(notice.code == "cannot_tell" for notice in latest):
            return " With --method tracker, a few chosen labels can decide it, and pape says how many."
        return ""

    def _ongoing_since(self, incidents: list[Incident]) -> str:
        starts = [incident.points[0] for incident in incidents if incident.state == "ongoing"]
        return self.names.start(min(starts, key=_BY_RANK).chunk)

    def _all_clear(self, now: str) -> str:
        detail = f"No metric is past its limit {now}."
        last = [series.points[-1] for series in self.health.current]
        if small := {point.chunk for point in last if point.state == "too_small"}:
            detail += f" Too few rows to judge: {self.names.name(small)}."
        if ended := [incident.recovery for incident in self.incidents if incident.recovery]:
            detail += f" The last drop ended by {self._ended_by(max(ended, key=_BY_RANK))}."
        return detail

    def _ended_by(self, recovery: Point) -> str:
        """A model that took over within the drop's last period did not end it by that period's start."""
        if recovery.model and self.names.chunks[recovery.chunk - 1].rank == recovery.rank:
            return f"{recovery.last_time:%Y-%m-%d}"
        return self.names.start(recovery.chunk)

    @property
    def last_incident(self) -> Incident | None:
        """The worst of those that are not over, or else of the latest."""
        open_ones = [one for one in self.incidents if not one.recovery]
        return max(open_ones[:1] or self.incidents, key=lambda one: one.points[-1].rank, default=None)

    def describe(self, incident: Incident) -> str:
        names, worst = self.names, incident.worst
        first, last = incident.points[0].chunk, incident.points[-1].chunk
        confirmed = [point.chunk for point in incident.points if point.realized_alert]
        is_confirmed = len(confirmed) == len(incident.points)
        kind = "Realized" if worst.is_realized else "Labels confirm that" if is_confirmed else "Estimated"
        subject = f"{kind} {worst.metric}{of_model(self.model_of(worst))}{in_segments([worst.segment])}"
        past = f"{worst.side} its limit"
        if len(incident.points) < (length := 1 + last - first):
            past += f" in {len(incident.points):,} of the {length:,} {names.unit}s"
        when = names.during(first, last)
        values = describe_worst(incident.points, names)
        if confirmed and not is_confirmed:
            values += f" Labels confirm it only for {names.name(confirmed)}."
        if recovery := incident.recovery:
            return f"{subject} was {past} {when}. {values} It ended by {self._ended_by(recovery)}."
        if why := incident.why_unresolved:
            return f"{subject} was {past} {when}. {values} {_WHY_UNRESOLVED[why]}, so it may not have ended."
        if any(point.state != "filling" for point in incident.later):
            later = names.span(incident.later[0].chunk, incident.later[-1].chunk)
            values += f" What came later cannot be judged ({later})."
        if first == last:
            return f"{subject} is {past} {when}. {values}"
        return f"{subject} has been {past} since {names.start(first)}. {values}"

    @cached_property
    def coverage(self) -> dict[str, tuple[int, int]]:
        """For each metric, how many intervals held the realized value, and how many labels could check."""
        checked = (point for point in self.summary.points if point.outside_interval is not None)
        by_metric = grouped(checked, "metric")
        return {metric: (misses(own).count(False), len(own)) for metric, own in by_metric.items()}

    def trust(self) -> list[str]:
        """How far the verdict can be relied on."""
        level = f"{100 * self.summary.confidence:g}%"
        if not (labelled := sum(chunk.labelled_rows for chunk in self.chunks)):
            return [f"No labels have arrived to check the {level} intervals.", self._time_to_show_collapse()]
        newest = max((chunk for chunk in self.chunks if chunk.labelled_rows), key=_BY_RANK)
        when = self.names.during(newest.chunk)
        lines = [f"{labelled:,} of {self.production.rows:,} rows have labels, the newest {when}."]
        lines.append(self._time_to_show_collapse())
        if not self.coverage:
            return [f"Too few labels have arrived to check the {level} intervals.", *lines]
        held, checked = map(sum, zip(*self.coverage.values(), strict=True))
        record = f"The {level} intervals held in {held:,} of {checked:,} checks ({held / checked:.0%})."
        if any(series.misses_too_often for series in self.health.current):
            record += " Lately they held too seldom: doubt what no label backs."
        return [record, *lines]

    def _time_to_show_collapse(self) -> str:
        """With segments, in the one where it would take longest."""
        judged = {series.segment: series.latest for series in self.health.current}
        slowest = max(judged.values(), key=lambda point: point.collapse_delay)
        labels = sum(point.labelled_rows for point in judged.values())
        text = f"The judged {self.names.unit} has {count(labels, 'label') if labels else 'no labels'}."
        if math.isnan(delay := slowest.collapse_delay):
            return text
        outcome = "would not show"
        if math.isfinite(delay):
            outcome = f"would take about {count(math.ceil(delay), self.names.unit)} to show"
        if labels and len(judged) > 1:
            outcome += f"{in_segments([slowest.segment])}, the slowest"
        return f"{text} At that rate, a collapse of the model to chance {outcome}."

    def suspects(self) -> list[str]:
        """A sentence for each series that went past its limit in chunks too small to raise an alert."""
        lines = []
        for series in self.series:
            if points := [point for point in series.points if point.state == "suspect"]:
                worst = max(points, key=lambda point: point.severity)
                where = self.names.name([point.chunk for point in points])
                past = f"{series.metric}{of_model(self.model_of(worst))} was {worst.side} its limit"
                values = describe_worst(points, self.names)
                lines.append(f"On too few rows for an alert, {past}: {where}. {values}")
        return lines

    def segment_table(self) -> pd.DataFrame:
        cells = [(one.name, self._status(one), self._worst(one), f"{one.rows:,}") for one in self.segments]
        return pd.DataFrame(cells, columns=["segment", "status", "worst", "rows"])

    def _status(self, segment: Segment) -> str:
        if segment.state == "alert":
            return f"alert since {self._ongoing_since(segment.incidents)}"
        if segment.series[0].is_stale:
            return f"no rows after {self.names.span(segment.series[0].points[-1].chunk)}"
        if segment.incidents:
            return f"{STATES[segment.state]}; earlier alerts"
        dipped = segment.state != "suspect" and any(point.state == "suspect" for point in segment.points)
        return STATES[segment.state] + ("; earlier past its limit, on few rows" if dipped else "")

    def _worst(self, segment: Segment) -> str:
        """Of its chunks that can be judged or, if there are none, of those past their limit."""
        points = [point for point in segment.points if not math.isnan(point.nearest_limit)]
        judged = [point for point in points if point.state in ("alert", "cannot_tell", "ok")]
        if not (candidates := judged or [point for point in points if point.state == "suspect"]):
            return ""
        point = max(candidates, key=lambda point: (point.state == "alert", point.severity))
        metric = point.metric + of_model(self.model_of(point))
        return f"{self.names.span(point.chunk)}: {metric} {value_of(point)}, {against_limit(point)}"

    def revisions(self) -> list[str]:
        """A sentence for each estimate that has left its first interval, the latest first."""
        return [
            f"{point.metric}, {self.names.name([point.chunk])}: now {number(point.estimate)}; "
            f"at first {number(point.first_estimate)} ({between(point.first_lower, point.first_upper)})."
            for point in sorted(self.summary.points, key=_BY_RANK, reverse=True)
            if point.estimate < point.first_lower or point.estimate > point.first_upper
        ]

    @cached_property
    def events(self) -> list[Event]:
        summary = self.summary
        events = [*map(self._drop, self.incidents), *map(self._concept_shift, summary.concept_shifts)]
        for chunk in (point.chunk for point in sorted(self.chunks, key=_BY_RANK, reverse=True)):
            events += [Event.of(one, [chunk], "withdrawn") for one in summary.withdrawn_alerts.get(chunk, [])]
        events += [Event.of(fault, []) for fault in summary.faults]
        events += [Event.of(notice, [], "model") for notice in summary.models]
        for topic in summary.topics:
            events.append(Event.of(topic.latest, sorted(topic.by_chunk))._replace(message=str(topic)))
        return events

    def messages(self, *headings: Heading) -> list[str]:
        """But for the note that no labels have arrived, which `trust` tells."""
        return [one.message for one in self.events if one.heading in headings and one.code != "no_labels"]

    @property
    def present_warnings(self) -> list[str]:
        """Those that concern the data as a whole, or a chunk that the verdict rests on."""
        now = {series.latest.chunk for series in self.health.current}
        warnings = (event for event in self.events if event.heading == "warning")
        return [one.message for one in warnings if not one.chunks or now.intersection(one.chunks)]

    def _drop(self, incident: Incident) -> Event:
        chunks = [point.chunk for point in incident.points]
        worst, new_alerts = incident.worst, self.summary.new_alerts
        fields = {
            **self.subject(worst),
            "new": None if new_alerts is None else (chunks[0], worst.metric) in new_alerts,
            "first": place_of(incident.points[0]),
            "last": place_of(incident.points[-1]),
            "recovery": incident.recovery and place_of(incident.recovery),
            "worst": {**place_of(worst), "value": worst.value, "limit": worst.nearest_limit},
        }
        heading: Heading = "past alert" if incident.recovery else "alert"
        severity = {"ongoing": "alert", "unresolved": "warning", "ended": "note"}[incident.state]
        return Event(heading, f"drop_{incident.state}", severity, self.describe(incident), chunks, fields)

    def subject(self, point: Point) -> dict[str, str | None]:
        return {"model": self.model_of(point), "segment": point.segment, "metric": point.metric}

    def _concept_shift(self, shift: ConceptShift) -> Event:
        model = self.model_of(self.names.chunks[shift.first_chunk])
        message = shift.sentence(self.names.during(shift.first_chunk, shift.last_chunk), model)
        names = ["segment", "metric", "side", "change_from_inputs", "change_unexplained"]
        fields = {"model": model} | {name: getattr(shift, name) for name in names}
        return Event("concept shift", "concept_shift", "warning", message, list(shift.chunks), fields)


def _worst_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Those that may not have ended lead."""
    order = ["ongoing", "unresolved", "ended"]
    return sorted(incidents, key=lambda one: (order.index(one.state), -one.worst.severity))
