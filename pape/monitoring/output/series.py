"""One metric of one segment over time, and the episodes in which it was past its limit."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pape.monitoring.output.places import Places, in_segments
from pape.monitoring.output.wording import STATES, between, number, probability
from pape.monitoring.summary import Summary
from pape.tracking.limits import FEWEST_ROWS

RECENT = 2
"""A drop outlasts this many chunks that cannot be judged, or that hover at the limit."""

Point = Any
"""A row of the table of estimates as a named tuple, with the fields that `annotate` adds."""

_OPTIONAL = dict.fromkeys(["segment", "period", "first_time", "last_time"]) | {"first_estimate": math.nan}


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
        kind = (
            "Estimated"
            if any(point.alert and point.lower != point.upper for point in self.points)
            else "Realized"
        )
        subject = f"{kind} {series.metric}{in_segments([series.segment])}"
        past, when = f"{self.worst.side} its limit", places.during(first.chunk, last.chunk)
        values = describe(self.worst, places if len(self.points) > 1 else None)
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


def annotate(table: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """Adds the limit as `floor` and `ceiling`, the `value` that is judged, its `excess` and a `state`."""
    rows = pd.DataFrame(table).assign(
        **{name: blank for name, blank in _OPTIONAL.items() if name not in table}
    )
    lower_is_better = rows["metric"].isin(
        [name for name, up in summary.higher_is_better.items() if up is False]
    )
    floor, ceiling = (
        rows["limit"].mask(lower_is_better),
        rows["limit"].where(lower_is_better, rows["upper_limit"]),
    )
    is_realized = rows["realized_alert"] & ~rows["alert"] | (rows["labelled_rows"] == rows["rows"])
    value = rows["realized"].where(is_realized).fillna(rows["estimate"])
    excess = np.fmax(floor - value, value - ceiling)
    estimate_excess = np.fmax(floor - rows["estimate"], rows["estimate"] - ceiling)
    # Of the two, the one further past the limit is the one that raised the alert.
    value, excess = (
        value.mask(estimate_excess > excess.clip(lower=0), rows["estimate"]),
        np.fmax(excess, estimate_excess),
    )
    above, small = (value - ceiling == excess) | floor.isna(), rows["rows"] < FEWEST_ROWS
    conditions = {
        "alert": rows["alert"] | rows["realized_alert"],
        "filling": rows["filling"],
        "suspect": small & (excess > 0),
        "too_small": small,
        "cannot_tell": (rows["status"] == "cannot_tell") | value.isna(),
    }
    return rows.assign(
        floor=floor,
        ceiling=ceiling,
        value=value,
        excess=excess.fillna(-math.inf),
        side=np.where(above, "above", "below"),
        nearest_limit=ceiling.where(above, floor),
        checked=rows["outside_interval"].notna() | (rows["labelled_rows"] == rows["rows"]),
        state=np.select([flags.to_numpy(bool) for flags in conditions.values()], list(conditions), "ok"),
    )


def describe(point: Point, places: Places | None = None) -> str:
    """A point's value beside its limit and reference; with `places`, as the worst of several."""
    value = number(point.value)
    lead = f"At worst {value} {places.during(point.chunk)}" if places else f"Value: {value}"
    return f"{lead} (limit {number(point.nearest_limit)}, reference {number(point.reference)})."


def limits(point: Point) -> str:
    return " to ".join(filter(None, map(number, (point.floor, point.ceiling))))


def text_table(series: Series, points: list[Point]) -> dict[str, list[str]]:
    """Points as columns of text, without the columns that would be empty."""
    places = series.places
    columns = {
        "period" if places.unit == "period" else "dates": [
            places.span(p.chunk).removeprefix("week of ") * places.dated for p in points
        ],
        "chunk": [str(p.chunk) * (places.unit == "chunk") for p in points],
        "rows": [f"{p.rows:,}" for p in points],
        "estimate": [number(p.estimate) or "undefined" for p in points],
        "interval": [between(p.lower, p.upper) for p in points],
        "at first": [
            number(p.first_estimate) * (number(p.first_estimate) != number(p.estimate)) for p in points
        ],
        "realized": [
            number(p.realized) + "*" * (p.labelled_rows < p.rows and pd.notna(p.realized)) for p in points
        ],
        "limit": [limits(p) for p in points],
        "P(past limit)": [probability(p.probability_beyond_limit) for p in points],
        "status": [STATES[p.state] + " (realized)" * (p.realized_alert and not p.alert) for p in points],
    }
    return {name: cells for name, cells in columns.items() if any(cells)}
