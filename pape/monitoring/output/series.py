"""One metric of one segment over time, and the episodes in which it was past its limit."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pape.monitoring.output.places import Places, in_segments
from pape.monitoring.output.points import Point, annotate, describe_worst
from pape.monitoring.summary import Summary
from pape.tracking.limits import FEWEST_ROWS

RECENT = 2
"""A drop outlasts this many chunks that cannot be judged, or that hover at the limit."""


@dataclass(frozen=True, eq=False)
class Episode:
    """Alerts with no clear recovery between them. Its `state` is "ongoing", "ended" or "unresolved"."""

    series: "Series"
    points: list[Point]
    recovery: Point | None

    @property
    def worst(self) -> Point:
        return max(self.points, key=lambda point: point.excess)

    @cached_property
    def state(self) -> str:
        return "ended" if self.recovery else "unresolved" if self._lost_sight else "ongoing"

    @cached_property
    def _later(self) -> list[str]:
        return [point.state for point in self.series.points if point.chunk > self.points[-1].chunk]

    @property
    def _lost_sight(self) -> str:
        """Why nothing recent could have shown the drop, or its end. Empty if something did."""
        later = self._later
        if self.series.is_stale:
            return "The segment has no recent rows"
        if "ok" in later:
            return "Only labels showed it, and too few have come since"
        if len(later) > RECENT and "suspect" not in later[-RECENT:]:
            return "Nothing since can be judged"
        return ""

    def __str__(self) -> str:
        series, places, first, last = self.series, self.series.places, self.points[0], self.points[-1]
        kind = "Realized" if self.worst.is_realized else "Estimated"
        subject = f"{kind} {series.metric}{in_segments([series.segment])}"
        past, when = f"{self.worst.side} its limit", places.during(first.chunk, last.chunk)
        values = describe_worst(self.points, places)
        length = 1 + last.chunk - first.chunk
        share = f"in {len(self.points):,} of the {length:,} {places.unit}s " * (len(self.points) < length)
        if self.recovery:
            end = places.start(self.recovery.chunk)
            return f"{subject} was {past} {share}{when}. {values} It ended by {end}."
        if self._lost_sight:
            return (
                f"{subject} was {past} {share}{when}. {values} {self._lost_sight}, so it may not have ended."
            )
        doubt = " What came later cannot be judged." * any(state != "filling" for state in self._later)
        if length == 1:
            return f"{subject} is {past} {when}. {values}{doubt}"
        return f"{subject} has been {past} {share}since {places.start(first.chunk)}. {values}{doubt}"


@dataclass(frozen=True, eq=False)
class Series:
    segment: str | None
    metric: str
    higher_is_better: bool | None
    points: list[Point]
    places: Places
    is_stale: bool
    """Other segments have gone on for periods since this one's last."""

    @cached_property
    def episodes(self) -> list[Episode]:
        runs: list[tuple[list[Point], list[Point]]] = []  # Alerts, and the healthy chunks after them.
        for point in self.points:
            if point.state == "alert":
                if not runs or len(runs[-1][1]) > RECENT or not all(map(_is_near_limit, runs[-1][1])):
                    runs.append(([], []))
                runs[-1][0].append(point)
                runs[-1][1].clear()
            # An estimate that missed a drop cannot vouch for its end.
            elif runs and point.state == "ok" and (runs[-1][0][-1].alert or point.checked):
                runs[-1][1].append(point)
        return [Episode(self, alerts, healthy[0] if healthy else None) for alerts, healthy in runs]

    @cached_property
    def latest(self) -> Point:
        """The chunk that speaks for the present. A remnant at the end does not hide the one before it."""
        complete = [point for point in self.points if point.state != "filling"] or self.points
        remnant = len(complete) > 1 and complete[-1].state == "too_small" and complete[-2].rows >= FEWEST_ROWS
        return complete[-2 if remnant else -1]

    @cached_property
    def state(self) -> str:
        if self.episodes and self.episodes[-1].state != "ended":
            return "alert" if self.episodes[-1].state == "ongoing" else "cannot_tell"
        return self.latest.state

    def telling(self, most: int) -> list[Point]:
        """At most this many points, in order: the latest troubled ones, and the latest."""
        troubled = [point.chunk for point in self.points if point.state in ("alert", "suspect")]
        chosen = dict.fromkeys(troubled[::-1][: most * 2 // 3] + [point.chunk for point in self.points[::-1]])
        kept = set(list(chosen)[:most])
        return [point for point in self.points if point.chunk in kept]


def _is_near_limit(point: Point) -> bool:
    return point.lower < point.floor or point.upper > point.ceiling


def split_series(table: pd.DataFrame, summary: Summary, places: Places) -> list[Series]:
    groups = defaultdict(list)
    for point in annotate(table, summary).itertuples(index=False, name="Point"):
        groups[point.segment, point.metric].append(point)
    newest = max((places.rank(points[-1].chunk) for points in groups.values()), default=0)
    return [
        Series(
            segment,
            metric,
            summary.higher_is_better.get(metric, True),
            points,
            places,
            is_stale=places.unit == "period" and places.rank(points[-1].chunk) < newest - 1,
        )
        for (segment, metric), points in groups.items()
    ]
