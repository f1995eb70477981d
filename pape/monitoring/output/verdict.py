"""The answers that every output gives: is the model in trouble, since when, where, and how sure is that?"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from pape.monitoring.concept import ConceptShift
from pape.monitoring.output.phrases import STATES, count, listed, number
from pape.monitoring.output.places import Places, in_segments, time_format
from pape.monitoring.output.points import Point, describe_worst
from pape.monitoring.output.series import Episode, Series, split_series
from pape.monitoring.summary import Source, Summary


class Verdict(NamedTuple):
    status: str
    """"ok", "alert" or "cannot_tell"."""
    headline: str
    detail: str


@dataclass(frozen=True)
class Segment:
    """All of a segment's metrics. A run without segments has one, named None."""

    name: str | None
    series: list[Series]

    @property
    def state(self) -> str:
        return min((series.state for series in self.series), key=list(STATES).index)

    @cached_property
    def episodes(self) -> list[Episode]:
        return _most_pressing_first([episode for series in self.series for episode in series.episodes])

    @property
    def rows(self) -> int:
        return sum(point.rows for point in self.series[0].points)

    @cached_property
    def worst(self) -> Point | None:
        """An alert if there is one. Metrics compare by how much of the room before their limit is used."""

        def badness(point: Point) -> tuple[bool, bool, float]:
            room = abs(point.reference - point.nearest_limit)
            return point.state == "alert", point.state == "suspect", point.excess / room if room > 0 else 0

        points = [point for series in self.series for point in series.points]
        limited = [p for p in points if pd.notna(p.nearest_limit) and p.state not in ("too_small", "filling")]
        return max(limited, key=badness, default=None)


class Findings:
    def __init__(self, table: pd.DataFrame, summary: Summary) -> None:
        self.table, self.summary, self.places = table, summary, Places(table)
        self.series = split_series(table, summary, self.places)
        self.episodes = _most_pressing_first(
            [episode for series in self.series for episode in series.episodes]
        )

    @cached_property
    def segments(self) -> list[Segment]:
        """Those in trouble or in doubt first, then those that had alerts, then by size."""
        groups = defaultdict(list)
        for series in self.series:
            groups[series.segment].append(series)
        return sorted(
            (Segment(name, series) for name, series in groups.items()),
            key=lambda segment: (
                min(list(STATES).index(segment.state), 3),
                not segment.episodes,
                -segment.rows,
            ),
        )

    @cached_property
    def verdict(self) -> Verdict:
        places = self.places
        if ongoing := [episode for episode in self.episodes if episode.state == "ongoing"]:
            since = places.start(min((episode.points[0].chunk for episode in ongoing), key=places.rank))
            which = _which([episode.series for episode in ongoing])
            return Verdict("alert", "In trouble now", f"Past the limit since {since}: {which}.")
        current = [series for series in self.series if not series.is_stale]
        if not current:
            return Verdict("cannot_tell", "Cannot tell", "There are no production rows yet.")
        now = places.during(max((series.latest.chunk for series in current), key=places.rank))
        if doubt := _doubt(current, now):
            return Verdict("cannot_tell", "Cannot tell", doubt)
        detail = f"No metric is past its limit {now}."
        if any(series.latest.state == "ok" and series.points[-1].state == "too_small" for series in current):
            detail += " What came later is too small to judge."
        if ended := [episode.recovery.chunk for episode in self.episodes if episode.recovery]:
            detail += f" The last drop ended by {places.start(max(ended, key=places.rank))}."
        if small := sum(segment.state == "too_small" for segment in self.segments):
            detail += f" Too small to judge: {count(small, 'segment')}."
        return Verdict("ok", "No sign of trouble now", detail)

    @cached_property
    def coverage(self) -> dict[str, tuple[int, int]]:
        """For each metric, how many intervals held the realized value, and how many labels could check."""
        checked = self.table.dropna(subset="outside_interval").groupby("metric", sort=False)[
            "outside_interval"
        ]
        return {str(metric): (len(missed) - int(missed.sum()), len(missed)) for metric, missed in checked}

    def trust(self) -> list[str]:
        """How far the verdict can be relied on."""
        chunks, level = self.table.drop_duplicates("chunk"), f"{100 * self.summary.confidence:g}%"
        labelled, rows = int(chunks["labelled_rows"].sum()), int(chunks["rows"].sum())
        blind = "a change in how the inputs relate to the label"
        if not labelled:
            return [
                f"No labels have arrived to check the {level} intervals. Without labels, {blind} goes unseen."
            ]
        newest = max(chunks["chunk"][chunks["labelled_rows"] > 0], key=self.places.rank)
        lines = [f"{labelled:,} of {rows:,} rows have labels, the newest {self.places.during(newest)}."]
        if self.places.rank(newest) < max(map(self.places.rank, chunks["chunk"])):
            lines[0] += f" Since then, {blind} would go unseen."
        if not self.coverage:
            return [f"Too few labels have arrived to check the {level} intervals.", *lines]
        held, checked = map(sum, zip(*self.coverage.values(), strict=True))
        record = (
            f"The {level} label-free intervals held in {held:,} of {checked:,} checks ({held / checked:.0%})."
        )
        # Three times the promised misses, and more than a stray one or two.
        if checked - held > max(2, 3 * checked * (1 - self.summary.confidence)):
            record += " That is too seldom: doubt what no label backs."
        return [record, *lines]

    def suspects(self) -> list[str]:
        """A sentence for each series that went past its limit in chunks too small to raise an alert."""
        lines = []
        for series in self.series:
            if points := [point for point in series.points if point.state == "suspect"]:
                worst = max(points, key=lambda point: point.excess)
                where = self.places.name([point.chunk for point in points])
                values = describe_worst(points, self.places)
                lines.append(
                    f"On too few rows for an alert, {series.metric} was {worst.side} its limit: {where}. {values}"
                )
        return lines

    def segment_table(self, segments: list[Segment]) -> dict[str, list[str]]:
        def status(segment: Segment) -> str:
            if starts := [e.points[0].chunk for e in segment.episodes if e.state == "ongoing"]:
                return f"alert since {self.places.start(min(starts))}"
            if segment.series[0].is_stale:
                return f"no rows after {self.places.span(segment.series[0].points[-1].chunk)}"
            if segment.episodes:
                return f"{STATES[segment.state]}; earlier alerts"
            dipped = segment.state != "suspect" and segment.worst and segment.worst.state == "suspect"
            return STATES[segment.state] + ("; earlier past its limit, on few rows" if dipped else "")

        def worst(point: Point | None) -> str:
            if point is None:
                return ""
            values = f"{number(point.value)}, limit {number(point.nearest_limit)}"
            return f"{self.places.span(point.chunk)}: {point.metric} {values}"

        return {
            "segment": [str(segment.name) for segment in segments],
            "status": [status(segment) for segment in segments],
            "worst": [worst(segment.worst) for segment in segments],
            "rows": [f"{segment.rows:,}" for segment in segments],
        }

    def concept_shift(self, shift: ConceptShift) -> str:
        return shift.sentence(self.places.during(shift.first_chunk, shift.last_chunk))

    def notices(self, severity: str) -> list[str]:
        faults = [str(fault) for fault in self.summary.faults if fault.severity == severity]
        return faults + [str(topic) for topic in self.summary.topics if topic.latest.severity == severity]

    @property
    def present_warnings(self) -> int:
        """How many warnings concern the data as a whole, or a chunk that the verdict rests on."""
        now = {series.latest.chunk for series in self.series if not series.is_stale}
        present = [topic.latest for topic in self.summary.topics if now & topic.by_chunk.keys()]
        return sum(notice.severity == "warning" for notice in [*self.summary.faults, *present])

    @property
    def production(self) -> Source:
        times = (
            (self.table["first_time"].min(), self.table["last_time"].max())
            if "first_time" in self.table
            else ()
        )
        return Source(self.summary.production, int(self.table.drop_duplicates("chunk")["rows"].sum()), *times)


def describe_source(source: Source) -> str:
    text = f"{source.name}: {count(source.rows, 'row')}"
    if pd.isna(source.first_time):
        return text
    ends = pd.Series([source.first_time, source.last_time])
    return f"{text}, {' to '.join(ends.dt.strftime(time_format(ends)).unique())}"


def _doubt(current: list[Series], now: str) -> str:
    """Why a model with no alert cannot be called healthy. Empty if it can."""
    if unresolved := [one for one in current if one.episodes and one.episodes[-1].state == "unresolved"]:
        return f"Nothing shows yet that the last drop has ended: {_which(unresolved)}."
    if suspect := [series for series in current if series.state == "suspect"]:
        return f"Past the limit {now}, but on too few rows to be sure: {_which(suspect)}."
    if uncertain := [series for series in current if series.state == "cannot_tell"]:
        return f"The estimate cannot be relied on {now}: {_which(uncertain)}."
    if all(series.state != "ok" for series in current):
        return f"What there is {now} is {STATES[current[0].state]}."
    if all(pd.isna(series.latest.nearest_limit) for series in current):
        return "No metric has a limit, so none can raise an alert."
    return ""


def _which(series: list[Series]) -> str:
    return listed(one.metric for one in series) + in_segments(dict.fromkeys(one.segment for one in series))


def _most_pressing_first(episodes: list[Episode]) -> list[Episode]:
    order = ["ongoing", "unresolved", "ended"]
    return sorted(episodes, key=lambda e: (order.index(e.state), -e.series.places.rank(e.points[-1].chunk)))
