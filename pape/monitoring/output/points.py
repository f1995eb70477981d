"""A row of the table of estimates: how it stands against its limit, and how it reads."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pape.monitoring.output.phrases import STATES, between, number, probability
from pape.monitoring.output.places import Places
from pape.monitoring.summary import Summary
from pape.tracking.limits import FEWEST_ROWS

Point = Any
"""A row as a named tuple, with the fields that `annotate` adds."""

_OPTIONAL = dict.fromkeys(["segment", "period", "first_time", "last_time"]) | {"first_estimate": math.nan}


def annotate(table: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """Adds the limit as `floor` and `ceiling`, the `value` that is judged, its `excess` and a `state`."""
    rows = pd.DataFrame(table).assign(**{key: blank for key, blank in _OPTIONAL.items() if key not in table})
    is_error = rows["metric"].isin([name for name, up in summary.higher_is_better.items() if up is False])
    floor, ceiling = rows["limit"].mask(is_error), rows["limit"].where(is_error, rows["upper_limit"])
    complete, small = rows["labelled_rows"] == rows["rows"], rows["rows"] < FEWEST_ROWS
    # The value that raised the alert, and otherwise the better known.
    is_realized = rows["realized_alert"].where(rows["alert"] != rows["realized_alert"], complete)
    value = rows["realized"].where(is_realized).fillna(rows["estimate"])
    excess = np.fmax(floor - value, value - ceiling)
    above = (value - ceiling == excess) | floor.isna()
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
        is_realized=is_realized & rows["realized"].notna(),
        excess=excess.fillna(-math.inf),
        side=np.where(above, "above", "below"),
        nearest_limit=ceiling.where(above, floor),
        checked=rows["outside_interval"].notna() | complete,
        state=np.select([flags.to_numpy(bool) for flags in conditions.values()], list(conditions), "ok"),
    )


def describe_worst(points: list[Point], places: Places) -> str:
    point = max(points, key=lambda point: point.excess)
    value = number(point.value)
    lead = f"At worst {value} {places.during(point.chunk)}" if len(points) > 1 else f"Value: {value}"
    return f"{lead} (limit {number(point.nearest_limit)}, reference {number(point.reference)})."


def limits(point: Point) -> str:
    return " to ".join(filter(None, map(number, (point.floor, point.ceiling))))


def readout(point: Point, places: Places) -> str:
    """All of a point in one line."""
    cells = _cells(point, places) | {"labelled": f"{point.labelled_rows:,}" if point.labelled_rows else ""}
    names = ["estimate", "interval", "realized", "limit", "rows", "labelled"]
    values = ", ".join(f"{name} {cells[name].rstrip('*')}" for name in names if cells[name])
    return f"{places.span(point.chunk)}: {STATES[point.state]}; {values}"


def text_table(points: list[Point], places: Places) -> dict[str, list[str]]:
    """Columns of text, without those that would be empty."""
    rows = [_cells(point, places) for point in points]
    return {name: column for name in rows[0] if any(column := [row[name] for row in rows])}


def _cells(point: Point, places: Places) -> dict[str, str]:
    dates = places.span(point.chunk).removeprefix("week of ") if places.dated else ""
    estimate, first, realized = map(number, (point.estimate, point.first_estimate, point.realized))
    return {
        **({"period": dates} if places.unit == "period" else {"dates": dates, "chunk": str(point.chunk)}),
        "rows": f"{point.rows:,}",
        "estimate": estimate or "undefined",
        "interval": between(point.lower, point.upper),
        "at first": "" if first == estimate else first,
        "realized": f"{realized}*" if realized and point.labelled_rows < point.rows else realized,
        "limit": limits(point),
        "P(past limit)": probability(point.probability_beyond_limit),
        "status": STATES[point.state] + (" (realized)" if point.realized_alert and not point.alert else ""),
    }
