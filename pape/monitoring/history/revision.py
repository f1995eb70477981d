"""Estimating again the chunks that are stale, and those whose estimates rest on them."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from sqlite3 import Row
from typing import Any

import numpy as np
import pandas as pd

from pape.base.notices import NoticeKind
from pape.monitoring.assessment import Assessment
from pape.monitoring.assessor import Assessor
from pape.monitoring.history.chunks import labelled_rows, method_before
from pape.monitoring.history.clock import reaches_its_end
from pape.monitoring.history.store import Store, packed
from pape.monitoring.progress import track
from pape.tracking.chunks import Chunking
from pape.tracking.replay import LABELS_AT_HAND, replay
from pape.tracking.tracker import EVIDENCE_VERSION, HINDSIGHT

IMMATURE_LABELS = NoticeKind(
    "immature_labels", "Labels that will count once their rows are old enough: {count:,}.", "note"
)
_ON_RECORD = ["rows", "labelled_rows", "estimate", "lower", "upper"]


def revise(store: Store, assessor: Assessor, chunking: Chunking, uses_labels: bool) -> list[str]:
    """Return the periods whose estimates have changed."""
    _mark_what_time_changed(store, chunking)
    made_at, changed = datetime.now(UTC).isoformat(timespec="seconds"), set()
    segments = store.column("SELECT DISTINCT segment FROM chunks WHERE stale ORDER BY 1")
    runs = [_to_estimate(store, segment, uses_labels) for segment in segments]
    steps = (step for run in runs if run for step in _estimate(store, assessor, run, uses_labels))
    for chunk, rows, assessment, memory in track(steps, "Estimating", "period", sum(map(len, runs))):
        if _put_on_record(store, chunk, assessment, made_at):
            changed.add((chunk["period"], chunk["name"]))
        _save(store, chunk, rows, assessment, memory)
    return [name for _, name in sorted(changed)]


def _mark_what_time_changed(store: Store, chunking: Chunking) -> None:
    if store.setting("evidence_version") != EVIDENCE_VERSION:
        store.all("UPDATE chunks SET stale = 1")
        store.set(evidence_version=EVIDENCE_VERSION)
    store.all("UPDATE chunks SET stale = 1 WHERE next_label_due <= ?", store.now())
    latest = store.all("SELECT * FROM chunks WHERE period = (SELECT max(period) FROM chunks) AND size")
    if latest:
        times = pd.concat(store.read_rows(chunk["chunk"], ["time"])["time"] for chunk in latest)
        filling = None if reaches_its_end(times, chunking) else latest[0]["period"]
        store.all(
            "UPDATE chunks SET stale = 1, filling = NOT filling WHERE filling != (period IS ?)", filling
        )


def _to_estimate(store: Store, segment: str, uses_labels: bool) -> list[Row]:
    first = store.one("SELECT min(period) FROM chunks WHERE segment = ? AND stale", segment)
    since = "SELECT * FROM chunks WHERE segment = ? AND period >= ? AND (stale OR ?) ORDER BY period"
    chunks = store.all(since, segment, first, uses_labels)
    # Only labels revise earlier chunks, and most updates bring new rows without any.
    if uses_labels and any(
        not (chunk["stale"] and chunk["size"])
        or chunk["labelled"]
        or labelled_rows(store, chunk)["label"].count()
        for chunk in chunks
    ):
        before = (
            f"SELECT * FROM chunks WHERE segment = ? AND period < ? ORDER BY period DESC LIMIT {HINDSIGHT}"
        )
        chunks = [*reversed(store.all(before, segment, first)), *chunks]
    for emptied in store.column("SELECT chunk FROM chunks WHERE segment = ? AND NOT size", segment):
        for table in ("chunks", "contents", "assessments"):
            store.all(f"DELETE FROM {table} WHERE chunk = ?", emptied)
    return [chunk for chunk in chunks if chunk["size"]]


def _estimate(
    store: Store, assessor: Assessor, chunks: list[Row], uses_labels: bool
) -> Iterator[tuple[Row, pd.DataFrame, Assessment, tuple[Any, Any]]]:
    method, first = method_before(store, assessor, chunks[0])
    frames = (labelled_rows(store, chunk) for chunk in chunks)
    steps = replay(method, map(assessor.chunk, frames), LABELS_AT_HAND, hindsight=HINDSIGHT)
    for number, (chunk, (given, estimate)) in enumerate(zip(chunks, steps, strict=True), first):
        forecast = method.forecast(number, labels=False) if uses_labels else None
        assessment = assessor.assess(given.source, estimate(), forecast, complete=not chunk["filling"])
        memory = (method.state(number), method.evidence(number)) if uses_labels else (None, None)
        yield chunk, given.source, assessment, memory
        if uses_labels:
            method.forget(number)


def _put_on_record(store: Store, chunk: Row, assessment: Assessment, made_at: str) -> bool:
    """Whether the assessment says anything new."""

    def figures(records: list[dict[str, Any]]) -> list[list[float]]:
        return [[record[name] for name in ["filling", *_ON_RECORD]] for record in records]

    stored = store.one("SELECT assessment FROM assessments WHERE chunk = ?", chunk["chunk"])
    if stored and chunk["status"] == assessment.status:
        before, after = figures(json.loads(stored)["records"]), figures(assessment.records)
        if np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True):
            return False
    for record in assessment.records:
        values = [record[name] for name in ["metric", *_ON_RECORD, "realized", "status", "filling"]]
        store.all(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", chunk["chunk"], made_at, *values
        )
    return True


def _save(
    store: Store, chunk: Row, rows: pd.DataFrame, assessment: Assessment, memory: tuple[Any, Any]
) -> None:
    if withheld := int(rows["due"].count()):
        assessment.notices.append(IMMATURE_LABELS(count=withheld))
    text = json.dumps(assessment.to_json(), default=np.generic.item)
    store.all("REPLACE INTO assessments VALUES (?, ?, ?, ?)", chunk["chunk"], text, *map(packed, memory))
    store.all(
        "UPDATE chunks SET stale = 0, status = ?, labelled = ?, next_label_due = ? WHERE chunk = ?",
        assessment.status,
        int(rows["label"].count()),
        int(rows["due"].min()) if withheld else None,
        chunk["chunk"],
    )
