"""Running the method on stored chunks: those that are stale, and those whose estimates rest on them."""

import json
import sqlite3
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.estimators.adapter import Adapter
from pape.estimators.result import Result
from pape.monitoring.chunk_labels import ReadyChunk
from pape.monitoring.evaluation import evaluate_chunk, run_method, track
from pape.monitoring.history.database import array_from_bytes, array_to_bytes, checksum
from pape.monitoring.history.models import Model
from pape.monitoring.history.store import Store, StoredChunk, has_key_of
from pape.tables.labels import row_keys, with_labels
from pape.tracking.arrivals import apart_for_comparison

if TYPE_CHECKING:
    from pape.tracking.smoother import Smoother


def read_chunk(model: Model, chunk: StoredChunk, to_compare: bool = False) -> ReadyChunk:
    store, reference = model.store, model.reference
    # Beside rows that another model alone has scored, predictions were stored in a wider type.
    rows = model.scored_rows(chunk.number).astype({"prediction": reference.table.rows["prediction"].dtype})
    rows = _attach_labels(store, rows)
    audits = _audits_of(store, rows)
    is_apart, notices = apart_for_comparison(rows, audits["to_compare"].eq(1) & (not to_compare))
    answers = audits["answered"].mask(is_apart).to_numpy()
    ready = ReadyChunk(reference, rows.assign(label=rows["label"].mask(is_apart)), store.clock.now, answers)
    ready.arrived.notices.extend(notices)
    return ready


def _attach_labels(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """Clean rows, with their stored labels. One that came among removed rows overrules no row's own."""
    store.set_keys(keys := row_keys(rows))
    labels = store.frame("""
        SELECT labels.* FROM keys CROSS JOIN labels ON labels.id = keys.id AND time = keys.instant AND is_exact
        UNION ALL
        SELECT labels.* FROM keys CROSS JOIN labels INDEXED BY inexact_labels USING (id, instant) WHERE NOT is_exact
    """)
    if (from_rows := labels["from_rows"] == 1).any():
        labels = labels[~(from_rows & has_key_of(labels, keys[rows["label"].notna()]))]
    return with_labels(rows, labels)


def _audits_of(store: Store, rows: pd.DataFrame) -> pd.DataFrame:
    """For each clean row, 1 or 0: whether its audit was `answered`, and was only `to_compare` two models.

    Both are NaN if `choose` never named it.
    """
    if not store.value("SELECT 1 FROM audited LIMIT 1"):
        return pd.DataFrame(np.nan, rows.index, ["answered", "to_compare"])
    store.set_keys(row_keys(rows))
    query = "SELECT answered, to_compare FROM keys LEFT JOIN audited USING (id, instant) ORDER BY keys.rowid"
    return store.frame(query).astype(float).set_axis(rows.index)


class ResumedChunk:
    """The method, given this chunk's rows. It is the one place where a history runs the method.

    A method that keeps state is its `tracker`, and knows the chunk by `number`. Of the chunks around it, it gets
    only their checkpoints, and only of those `before` and `after` it if those are asked for.
    """

    def __init__(self, model: Model, stored: StoredChunk, before: bool = True, after: bool = True) -> None:
        reference, needs = model.reference, model.reference.needs
        self._model, self._stored = model, stored
        self.ready = read_chunk(model, stored)
        self.rows = self.ready.rows
        self.number = 0
        estimator = reference.estimator(stored.segment or None)
        self.tracker: Smoother | None = None if needs.checkpoint_version is None else estimator.method
        if self.tracker and before:
            for previous in _before(model, stored, 1):
                if (state := _checkpoint(model, previous, "state")) is None:  # They are made in time order.
                    raise sqlite3.DatabaseError("a checkpoint is missing")
                self.tracker = self.tracker.resumed(state)
                self.number = self.tracker.add_evidence(_checkpoint(model, previous, "evidence")) + 1
            estimator = Adapter(self.tracker)
        _, self._estimate = next(run_method(reference, estimator, [self.ready], model.store.clock.now))
        self._labels_needed = partial(estimator.labels_needed, self.number)
        if self.tracker and after:
            later = "segment = ? AND period > ? AND size", stored.segment, stored.period
            for chunk in model.chunks(*later, order=f"period LIMIT {needs.smoothing_lag}"):
                self.tracker.add_evidence(_checkpoint(model, chunk, "evidence"))

    @cached_property
    def estimates(self) -> Result:
        return self._estimate()

    def write_result(self) -> None:
        _, result = evaluate_chunk(
            self.ready, self.estimates, self._labels_needed, bool(self._stored.filling)
        )
        text = json.dumps(result.to_json(), default=np.generic.item)
        changes = "stale = 0, assessment = ?, checksum = ?, labelled = ?, next_label_due = ?"
        values = text, checksum(text), result.labelled_rows, self.ready.arrived.next_change
        self._model.update(changes, "chunk = ?", *values, self._stored.number)
        self.write_checkpoint()

    def write_checkpoint(self, with_state: bool = True) -> None:
        if self.tracker:
            evidence = array_to_bytes(self.tracker.evidence(self.number), level=1)
            state = array_to_bytes(self.tracker.state(self.number), level=1) if with_state else None
            values = self._model.number, self._stored.number, evidence, state
            self._model.store.run("REPLACE INTO tracking VALUES (?, ?, ?, ?)", *values)


def has_outdated_checkpoints(model: Model) -> bool:
    stored = model.store.value("SELECT checkpoint_version FROM models WHERE model = ?", model.number)
    return model.reference.needs.checkpoint_version not in (None, stored)


def estimate_stale(model: Model, restart: bool = False) -> None:
    """Checkpoints of another release are made again if any chunk is stale, or with `restart`."""
    store, needs, own = model.store, model.reference.needs, f"model = {model.number}"
    if not (restart or model.chunks("stale")):  # The method need not even load.
        return
    if has_outdated_checkpoints(model):
        store.run(f"UPDATE models SET checkpoint_version = ? WHERE {own}", needs.checkpoint_version)
        store.run(f"DELETE FROM tracking WHERE {own}")
        model.update("stale = 1", "size")
    if model.reference.nowcasts:
        _renew_checkpoints(model)
    elif needs.labels:
        _spread_staleness(model)
    empty = f"SELECT chunk FROM assessments WHERE {own} AND stale AND NOT size"
    store.run(f"DELETE FROM tracking WHERE {own} AND chunk IN ({empty})")
    model.update("stale = 0, labelled = 0, next_label_due = NULL", "stale AND NOT size")
    for chunk in track(model.chunks("stale"), "Estimating", unit="period"):
        ResumedChunk(model, chunk).write_result()


def _renew_checkpoints(model: Model) -> None:
    """A chunk's labels are read against the delays of those before it. So all later ones are weighed again."""
    earliest = {chunk.segment: chunk for chunk in model.chunks("stale")[::-1]}
    for first in earliest.values():
        _mark_stale_from(model, first)
    for chunk in track(model.chunks("stale AND size"), "Weighing labels", unit="period"):
        ResumedChunk(model, chunk, after=False).write_checkpoint()
    for first in earliest.values():
        _mark_stale_from(model, first, model.reference.needs.smoothing_lag)


def _spread_staleness(model: Model) -> None:
    """A change bears on all later chunks. Smoothing carries it back to a few earlier ones, if labels follow them."""
    earliest: dict[str, tuple[StoredChunk, int]] = {}
    has_later_labels: set[str] = set()
    for chunk in track(model.chunks("stale")[::-1], "Weighing labels", unit="period"):
        labelled = "segment = ? AND period >= ? AND labelled", chunk.segment, chunk.period
        had_labels = model.chunks(*labelled, order="period LIMIT 1")
        if had_labels or (chunk.size and read_chunk(model, chunk).arrived.fair.any()):
            has_later_labels.add(chunk.segment)
        if chunk.segment not in has_later_labels:
            earliest[chunk.segment] = chunk, 0
        elif not chunk.size or _renew_evidence(model, chunk):
            earliest[chunk.segment] = chunk, model.reference.needs.smoothing_lag
    for first, lag in earliest.values():
        _mark_stale_from(model, first, lag)


def _renew_evidence(model: Model, chunk: StoredChunk) -> bool:
    """Whether it has changed."""
    resumed = ResumedChunk(model, chunk, before=False, after=False)
    before = _checkpoint(model, chunk, "evidence")
    assert resumed.tracker is not None
    if before is not None and np.array_equal(resumed.tracker.evidence(0), before, equal_nan=True):
        return False
    resumed.write_checkpoint(with_state=False)
    return True


def _mark_stale_from(model: Model, chunk: StoredChunk, lag: int = 0) -> None:
    """The rest of its segment, from `lag` chunks before it."""
    first = [chunk, *_before(model, chunk, lag)][-1]
    later = "SELECT chunk FROM chunks WHERE segment = ? AND period >= ?"
    model.update("stale = 1", f"chunk IN ({later})", first.segment, first.period)


def _before(model: Model, chunk: StoredChunk, most: int) -> list[StoredChunk]:
    """In its segment, nearest first."""
    earlier = "segment = ? AND period < ? AND size", chunk.segment, chunk.period
    return model.chunks(*earlier, order=f"period DESC LIMIT {most}")


def _checkpoint(model: Model, chunk: StoredChunk, part: str) -> Floats | None:
    query = f"SELECT {part} FROM tracking WHERE model = ? AND chunk = ?"
    blob = model.store.value(query, model.number, chunk.number)
    return None if blob is None else array_from_bytes(blob)
