"""What the history holds, as tables."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import partial
from sqlite3 import Row
from typing import Any

import pandas as pd

from pape.base.notices import Notice
from pape.errors import InputError
from pape.monitoring.assessment import Assessment
from pape.monitoring.assessor import Assessor
from pape.monitoring.estimates import Estimates
from pape.monitoring.history.store import Store, microseconds
from pape.tracking.chunks import Chunking


def read_estimates(
    store: Store,
    assessor: Assessor,
    name: str,
    faults: Sequence[Notice],
    new_alerts: Collection[int] | None = None,
    latest: int | None = None,
) -> Callable[[], Estimates]:
    """Read every period, or the `latest` so many. Putting them together takes longer, and waits for the call."""
    cutoff = "SELECT DISTINCT period FROM chunks ORDER BY period DESC LIMIT 1 OFFSET ?"
    after = None if latest is None else store.one(cutoff, latest)
    query = "SELECT chunk, segment, period, size, assessment FROM chunks JOIN assessments USING (chunk)"
    chunks = store.frame(f"{query} WHERE period > coalesce(?, -9e18) ORDER BY period, segment", after)
    # Rows' positions count by period, and then by segment.
    rows_before = store.one("SELECT total(size) FROM chunks WHERE period <= ?", after)
    chunks["stop"] = rows_before + chunks["size"].cumsum()
    chunks = chunks.sort_values(["segment", "period"], ignore_index=True)
    return partial(
        _tabulate,
        assessor,
        chunks,
        production=name if after is None else f"the latest {latest} periods of {name}",
        period=store.setting("period"),
        faults=faults,
        new_alerts=None if new_alerts is None else chunks.index[chunks["chunk"].isin(new_alerts)].tolist(),
    )


def _tabulate(assessor: Assessor, chunks: pd.DataFrame, **facts: Any) -> Estimates:
    assessments = [Assessment.from_json(json.loads(text)) for text in chunks["assessment"]]
    for assessment, size, stop in zip(assessments, chunks["size"], chunks["stop"], strict=True):
        for record in assessment.records:
            record |= {"start": int(stop - size), "stop": int(stop)}
    return assessor.tabulate(assessments, **facts)


def read_revisions(store: Store) -> pd.DataFrame:
    query = "SELECT segment, name AS period, revisions.* FROM revisions JOIN chunks USING (chunk)"
    table = store.frame(f"{query} ORDER BY segment, chunks.period, revisions.rowid").drop(columns="chunk")
    table = table.astype(dict.fromkeys(["estimate", "lower", "upper", "realized"], float) | {"filling": bool})
    return table if any(table["segment"]) else table.drop(columns="segment")


def with_first_estimates(estimates: Estimates, revisions: pd.DataFrame) -> pd.DataFrame:
    """Adds what was said of each period when it was first complete."""
    keys = [key for key in ("segment", "period", "metric") if key in estimates]
    first = revisions[~revisions["filling"]].drop_duplicates(keys).set_index(keys)
    return estimates.join(first[["estimate", "lower", "upper"]].add_prefix("first_"), on=keys)


def find_chunks(store: Store, chunking: Chunking, periods: Sequence[object]) -> list[Row]:
    """A period is named as reports name it, by a date inside it, or by a longer span that it begins in."""
    found: dict[tuple[int, str], Row] = {}
    for period in periods:
        chunks = store.all("SELECT * FROM chunks WHERE name = ?", str(period))
        chunks = chunks or _by_date(store, chunking, str(period))
        if not chunks:
            names = store.column("SELECT name FROM chunks ORDER BY period")
            raise InputError(
                f"The history has no period {str(period)!r}. Its periods run from {names[0]} to {names[-1]}. "
                "Write dates year first, as in 2017-01 or 2017-01-09."
            )
        found |= {(chunk["period"], chunk["segment"]): chunk for chunk in chunks}
    return [found[key] for key in sorted(found)]


def _by_date(store: Store, chunking: Chunking, text: str) -> list[Row]:
    try:
        span = pd.Period(text if text[:4].isdigit() else "")
        start, own = span.start_time, pd.Period(span.start_time, chunking.frequency)
    except (ValueError, AttributeError):
        return []
    named = own if own.end_time >= span.end_time else span
    if found := store.all("SELECT * FROM chunks WHERE name LIKE ?", f"{named}%"):
        return found
    ends = microseconds([start, span.end_time.floor("us")]).tolist()
    return store.all("SELECT * FROM chunks WHERE period BETWEEN ? AND ?", *ends) if named is span else []
