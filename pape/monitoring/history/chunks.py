"""A stored chunk as the method sees it: its rows with the labels that count, and the tracker's place in time."""

from sqlite3 import Row
from typing import Any

import numpy as np
import pandas as pd

from pape.monitoring.assessor import Assessor
from pape.monitoring.history.store import AMONG, Store, listed, microseconds, unpacked
from pape.tracking.replay import LABELS_AT_HAND, replay
from pape.tracking.tracker import HINDSIGHT


def labelled_rows(store: Store, chunk: Row) -> pd.DataFrame:
    """A table of labels overrules the rows' own. An immature label is withheld until its `due` time."""
    rows = store.read_rows(chunk["chunk"])
    labels = stored_labels(store, rows["id"]).fillna(rows["label"])
    due = microseconds(rows["instant"]) + (store.setting("maturity") or 0)
    withheld = labels.notna() & (due > store.now())
    withheld &= ~rows["id"].isin(
        store.column(f"SELECT id FROM audited WHERE id {AMONG}", listed(rows["id"][withheld]))
    )
    return rows.assign(label=labels.mask(withheld), due=np.where(withheld, due, np.nan))


def stored_labels(store: Store, ids: pd.Series) -> pd.Series:
    """NaN where no table of labels has named the id."""
    found = store.frame(f"SELECT id, label FROM labels WHERE id {AMONG}", listed(ids))
    return ids.map(found.set_index("id")["label"]).astype(float)


def mark_stale(store: Store, ids: pd.Series) -> None:
    store.all(
        f"UPDATE chunks SET stale = 1 WHERE chunk IN (SELECT chunk FROM seen WHERE id {AMONG})", listed(ids)
    )


def method_before(store: Store, assessor: Assessor, chunk: Row) -> tuple[Any, int]:
    """The method as it stood just before the chunk, and the number that it will give the chunk."""
    method = assessor.method(chunk["segment"] or None)
    previous = _neighbours(store, chunk, "period < ? ORDER BY period DESC LIMIT 1")
    if not previous or previous[0]["state"] is None:
        return method, 0
    method = method.resumed(unpacked(previous[0]["state"]))
    method.add_evidence(unpacked(previous[0]["evidence"]))
    return method, 1


def tracker_at(store: Store, assessor: Assessor, chunk: Row, rows: pd.DataFrame) -> tuple[Any, int]:
    """A tracker that knows all that the chunk's estimate rests on, and the chunk's number in it."""
    tracker, number = method_before(store, assessor, chunk)
    next(replay(tracker, [assessor.chunk(rows)], LABELS_AT_HAND))
    for later in _neighbours(store, chunk, f"period > ? ORDER BY period LIMIT {HINDSIGHT}"):
        tracker.add_evidence(unpacked(later["evidence"]))
    return tracker, number


def _neighbours(store: Store, chunk: Row, which: str) -> list[Row]:
    query = f"SELECT state, evidence FROM chunks JOIN assessments USING (chunk) WHERE segment = ? AND {which}"
    return store.all(query, chunk["segment"], chunk["period"])
