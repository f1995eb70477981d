"""Storing the rows that are new, each in the chunk of its period and segment."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pape.base.names import level
from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.monitoring.arrivals import NEWEST_LABELS, newest_times
from pape.monitoring.checks import REPEATED_IDS, IdTally, StrayDates, ids_recur_by_design, missing_periods
from pape.monitoring.feature_checks import FEWEST_ROWS_TO_CHECK
from pape.monitoring.history.encoding import EXTRA, digests
from pape.monitoring.history.store import Store, StoredChunk
from pape.monitoring.monitor import Monitor
from pape.monitoring.production import cut
from pape.monitoring.progress import track, track_rows
from pape.tables import capacity
from pape.tables.labels import row_keys
from pape.tables.schema import Schema
from pape.tables.sources import files_of, open_table, without_format
from pape.tables.table import NoRowsError, Table
from pape.tables.times import microseconds
from pape.tracking.chunks import Chunking, refuse_too_many

_KEY = ["id", "instant"]
_PLACEHOLDER_AGE = pd.Timedelta(days=366)  # before the reference begins. Set by hand.
_REPLACED_ROWS = NoticeKind(
    REPEATED_IDS.code,
    "Ids that came again with the same time: {count:,}, such as {example!r}. Only the last of each counts.",
)


class NewRows:
    """A row is known by its id and time. It is new unless the same values were given for it before.

    Only a new file restores values that have since been replaced, so an old one undoes no correction.
    """

    def __init__(self, store: Store, monitor: Monitor, chunking: Chunking) -> None:
        self._store = store
        self._monitor = monitor
        self._chunking = chunking
        self._repeated = IdTally(REPEATED_IDS)
        self._replaced = IdTally(_REPLACED_ROWS)
        self._recurring_rows = 0
        self._broken_features: dict[str, Notice] = {}
        self._small_parts: dict[str, pd.DataFrame] = {}
        self.rows = self.labels = 0
        self.newest: pd.Timestamp | None = None

    def add(self, source: Any, new_classes: list[str]) -> list[Notice]:
        """Return the faults of the new rows. A source without rows is a quiet day."""
        store = self._store
        schema = self._monitor.schema_
        before = store.chunks()
        spellings = {level(name): name for name in {chunk.segment for chunk in before}}
        try:
            table = open_table(source, "production", schema.roles.scores[0])
            self._note_kind_of_ids(table, str(schema.roles.id))
        except NoRowsError:
            return []
        if table.find(schema.roles.label) and not table.find(schema.roles.scores[0]):
            raise InputError(
                f"{table.name} has labels, but no column {schema.roles.scores[0]!r}. "
                "If it is a table of labels, give it with --labels (labels=)."
            )
        times = store.setting("date_format"), self._monitor.timezone
        batches = schema.read_production(table, *times, keep=_unused(table, schema), new_classes=new_classes)
        strays = StrayDates(table, self._chunking)
        files = files_of(source)
        new_files = self._new_files(files)
        with cut(track_rows(strays.watch(batches), table.known_rows), self._chunking) as (total, frames):
            faults = strays.faults(_sizes(before))
            self._refuse_harmful(faults)
            for rows in track(frames, "Storing", "period", total):
                if "segment" in rows:
                    rows["segment"] = spellings.get(level(rows["segment"].iloc[0]), rows["segment"].iloc[0])
                self._add(rows, is_in_new_file=lambda position: table.locate(position)[0] in new_files)
        if self.newest:
            self._note_files(files)
            store.set(decimal_mark=table.evident_decimal_mark or store.setting("decimal_mark"))
        after = store.chunks()
        _check_capacity(after)
        if ids_recur_by_design(self._recurring_rows, self.rows):
            store.set(ids_recur=True)
        return [
            *self._broken_features.values(),
            *faults,
            *_new_gaps(
                _sizes(before).index, _sizes(after).index, self._chunking, self._monitor.reference_.rows
            ),
            *([] if store.setting("ids_recur") else self._repeated.notices()),
            *self._replaced.notices(),
        ]

    def _new_files(self, files: list[Path]) -> set[str]:
        """Those with a new name, that are no older than the last to bring rows. A copy of an old one has a new name."""
        names = set(self._store.setting("row_files") or [])
        last_written = self._store.setting("rows_written_at") or 0
        unknown = (file for file in files if without_format(file.name) not in names)
        return {str(file) for file in unknown if file.stat().st_mtime >= last_written}

    def _note_files(self, files: list[Path]) -> None:
        names = {without_format(file.name) for file in files}.union(self._store.setting("row_files") or [])
        written_at = max((file.stat().st_mtime for file in files), default=time.time())
        self._store.set(row_files=sorted(names), rows_written_at=written_at)

    def _refuse_harmful(self, strays: list[Notice]) -> None:
        """A row ahead would pass for the present; one far back is a placeholder."""
        earliest = self._monitor.reference_.rows.get("time", pd.Series([pd.NaT])).min() - _PLACEHOLDER_AGE
        for fault in strays:
            advice = f"{fault} Nothing was added. Correct their times, or remove them."
            if fault.fields["side"] == "after":
                raise InputError(f"{advice} If they are right, send them with the rows that follow them.")
            if pd.Timestamp(fault.fields["date"]) < earliest:
                raise InputError(advice)

    def _note_kind_of_ids(self, table: Table, column: str) -> None:
        """So that `choose` returns ids that join with the user's own."""
        ids = next(table.batches([column]))[column]
        if not (table.all_text or pd.api.types.is_numeric_dtype(ids)):
            self._store.set(text_ids=True)

    def _add(self, rows: pd.DataFrame, is_in_new_file: Callable[[int], bool]) -> None:
        store = self._store
        positions = rows.pop("position")
        keys = row_keys(rows).assign(digest=digests(rows))
        seen = store.seen_rows(keys[_KEY])
        is_new = ~keys["digest"].isin(seen["digest"])
        if len(seen):
            is_new &= ~np.isin(digests(rows, np.float64), seen["digest"])
            versions = seen.drop_duplicates()
            was_replaced = keys["id"].isin(versions["id"][versions.duplicated(_KEY)])
            is_new[was_replaced] |= positions[was_replaced].map(is_in_new_file).astype(bool)
        if not is_new.any():
            return
        rows = rows[is_new]
        self.newest = max(self.newest or rows["time"].max(), rows["time"].max())
        chunk = self._chunk_of(rows)
        store.add_seen_rows(keys[is_new].assign(chunk=chunk))
        if not store.setting("ids_recur"):
            recurring = store.recurring_ids(keys.loc[is_new, _KEY])
            self._repeated.add(recurring)
            self._recurring_rows += len(recurring)
        # A row that comes again may have been in another segment.
        moved = [self._take_out(other, rows) for other in set(seen["chunk"]) - {chunk}]
        merged = self._merge(chunk, [part for part in [*moved, store.read_rows(chunk)] if len(part)], rows)
        if "label_time" in rows:  # By chunk, so that a mended row takes its mistyped time back.
            by_chunk = (store.setting("newest_own_labels") or {}) | {str(chunk): newest_times(merged)}
            latest = sorted(by_chunk.items(), key=lambda item: max(item[1], default=0))[-NEWEST_LABELS:]
            store.set(newest_own_labels=dict(latest))
        self._check_features(rows if len(rows) >= FEWEST_ROWS_TO_CHECK else merged.tail(FEWEST_ROWS_TO_CHECK))

    def _merge(self, chunk: int, earlier: list[pd.DataFrame], rows: pd.DataFrame) -> pd.DataFrame:
        merged = pd.concat([*earlier, rows], ignore_index=True)
        if (again := merged.duplicated(_KEY)).any():
            of_label = list(merged.columns.intersection(["label", "label_time"]))
            # To come again with only the label filled in is no fault.
            differs = ~pd.Series(digests(merged.drop(columns=of_label))).duplicated()
            self._replaced.add(pd.concat([merged["id"][again & differs], rows["id"][rows.duplicated(_KEY)]]))
            merged[of_label] = merged.groupby(_KEY)[of_label].ffill()
        merged = merged.drop_duplicates(_KEY, keep="last")
        capacity.check_limit(
            capacity.MAX_CHUNK_ROWS, len(merged), "rows in one period", "Use a shorter period."
        )
        capacity.check_limit(
            capacity.MAX_COLUMNS, merged.shape[1], "columns in one period", "Send fewer columns."
        )
        self._store.write_rows(chunk, merged.sort_values(["instant", "id"]))
        self.rows += len(merged) - sum(map(len, earlier))
        self.labels += int(merged["label"].count() - sum(part["label"].count() for part in earlier))
        return merged

    def _take_out(self, chunk: int, rows: pd.DataFrame) -> pd.DataFrame:
        stored = self._store.read_rows(chunk)
        if stored.empty:
            return stored
        again = stored.set_index(_KEY).index.isin(rows.set_index(_KEY).index)
        if again.any():
            self._store.write_rows(chunk, stored[~again])
        return stored[again]

    def _chunk_of(self, rows: pd.DataFrame) -> int:
        segment = rows["segment"].iloc[0] if "segment" in rows else ""
        start = int(microseconds(self._chunking.starts(rows[:1]))[0])
        return self._store.chunk_number(segment, start, rows["period"].iloc[0])

    def _check_features(self, rows: pd.DataFrame) -> None:
        """By the latest rows alone, so that one broken day shows in a week of good ones. Small segments are pooled."""
        segment = rows["segment"].iloc[0] if "segment" in rows else None
        if segment and len(rows) < FEWEST_ROWS_TO_CHECK:
            period = rows["period"].iloc[0]
            rows = pd.concat([self._small_parts.pop(period, rows[:0]), rows])
            segment = ""  # No segment has this name, so the rows are held to no segment's values.
            if len(rows) < FEWEST_ROWS_TO_CHECK:
                self._small_parts[period] = rows
        for fault in self._monitor.fitted_reference().broken_features(rows, segment):
            self._broken_features[fault.fields["feature"]] = fault


def _sizes(chunks: list[StoredChunk]) -> pd.Series:
    """The rows of each period, by its start."""
    starts = pd.Series([chunk.period for chunk in chunks], dtype="datetime64[us]")
    return pd.Series([chunk.size for chunk in chunks], dtype=int).groupby(starts).sum()


def _check_capacity(chunks: list[StoredChunk]) -> None:
    """Each update has kept within the limits. So must all of them together."""
    refuse_too_many(len(chunks))
    segments = {chunk.segment for chunk in chunks if chunk.size}
    capacity.check_limit(
        capacity.MAX_SEGMENTS, len(segments), "segments", "Segment by a column with fewer values."
    )
    rows = sum(chunk.size for chunk in chunks)
    capacity.check_limit(capacity.MAX_PRODUCTION_ROWS, rows, "rows in a history", "Start another.")


def _new_gaps(before: pd.Index, after: pd.Index, chunking: Chunking, reference: pd.DataFrame) -> list[Notice]:
    """Missing periods beyond either end of those that were there `before`."""
    if len(after) == len(before):
        return []
    times = pd.concat(
        [pd.DataFrame({"time": after, "instant": after}), reference.filter(["time", "instant"]).dropna()]
    )
    ends = [after[after <= before[0]], after[after >= before[-1]]] if len(before) else [after]
    return [gap for end in ends if len(end) > 1 for gap in missing_periods(end, chunking, times.dropna())]


def unused_in_reference(source: Any, monitor: Monitor) -> pd.DataFrame:
    """The columns that the monitor left out, in the order of its rows."""
    schema = monitor.schema_
    kept = monitor.reference_.rows
    table = open_table(source, "reference", schema.roles.scores[0])
    if not (unused := _unused(table, schema)):
        return pd.DataFrame()
    timestamp, segment = (
        name if column in kept else None
        for name, column in [(schema.roles.timestamp, "instant"), (schema.roles.segment, "segment")]
    )
    schema = replace(
        schema,
        roles=replace(schema.roles, id=None, timestamp=timestamp, segment=segment, label_time=None, due=None),
    )
    batches = schema.read_production(table, monitor.date_format, monitor.timezone, keep=unused)
    rows = pd.concat(batch.filter(regex=f"^({EXTRA}|instant)") for batch in batches)
    return rows.sort_values("instant", kind="stable").drop(columns="instant") if timestamp else rows


def _unused(table: Table, schema: Schema) -> list[str]:
    roles = schema.roles
    used = [
        roles.label,
        *roles.scores,
        roles.prediction,
        roles.id,
        roles.timestamp,
        roles.segment,
        *roles.of_arrival.values(),
        *schema.features,
    ]
    found = {table.find(name) for name in used if name}
    return [name for name in table.columns if name not in found and table.columns.count(name) == 1]
