"""Which alerts are news. A drop is a segment's run of periods with no healthy one among them, and is told once."""

import json
from sqlite3 import Row

from pape.base.notices import Notice, NoticeKind
from pape.monitoring.history.clock import read_duration
from pape.monitoring.history.store import Store

RECENT = "4 weeks"
"""A drop that had been over for this long when it was found is only put on record."""
NEW_ALERT = NoticeKind("new_alert", "New alert on {metrics}, from {period}.")
NEW_ALERT_IN_SEGMENT = NoticeKind(
    "new_alert", "New alert on {metrics} in segment {segment!r}, from {period}."
)


def claim_new(store: Store) -> tuple[list[Notice], list[int]]:
    """A notice for each drop that has not been told, and the drops' chunks. From now on they have been."""
    notices, numbers = [], []
    untold = (
        "SELECT segment, period FROM chunks WHERE status = 'alert' AND NOT alert_told ORDER BY 1, 2 LIMIT 1"
    )
    while found := store.all(untold):
        segment, period = found[0]
        healthy = "FROM chunks WHERE segment = ? AND status = 'ok' AND period"
        before = store.one(f"SELECT max(period) {healthy} < ?", segment, period)
        after = store.one(f"SELECT min(period) {healthy} > ?", segment, period)
        run = "segment = ? AND period > coalesce(?, -9e18) AND period < coalesce(?, 9e18)"
        chunks = store.all(f"SELECT * FROM chunks WHERE {run} ORDER BY period", segment, before, after)
        store.all(
            f"UPDATE chunks SET alert_told = 1 WHERE {run} AND status = 'alert'", segment, before, after
        )
        drop = [chunk for chunk in chunks if chunk["status"] == "alert"]
        if not any(chunk["alert_told"] for chunk in chunks) and (
            after is None or not _is_old(store, drop[-1])
        ):
            notices.append(_notice(store, drop))
            numbers += [chunk["chunk"] for chunk in drop]
    return notices, numbers


def _is_old(store: Store, last: Row) -> bool:
    """Labels come late, so a drop in the latest period that has any is not known to be over."""
    later = "SELECT count(*) FROM chunks WHERE segment = ? AND period > ? AND labelled"
    if last["labelled"] and not store.one(later, last["segment"], last["period"]):
        return False
    return store.now() - last["last"] >= read_duration(RECENT)


def _notice(store: Store, drop: list[Row]) -> Notice:
    stored = (
        store.one("SELECT assessment FROM assessments WHERE chunk = ?", chunk["chunk"]) for chunk in drop
    )
    records = [record for text in stored for record in json.loads(text)["records"]]
    metrics = dict.fromkeys(
        record["metric"] for record in records if record["alert"] or record["realized_alert"]
    )
    fields = {"metrics": ", ".join(metrics), "period": drop[0]["name"].partition("/")[0]}
    return (
        NEW_ALERT_IN_SEGMENT(segment=drop[0]["segment"], **fields)
        if drop[0]["segment"]
        else NEW_ALERT(**fields)
    )
