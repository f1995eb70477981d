"""Storing the rows that are new, each in the chunk of its period and segment."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from pape.base.arrays import Bools
from pape.base.names import level, quoted
from pape.base.notices import Notice
from pape.errors import InputError
from pape.monitoring import checks
from pape.monitoring.checks import StrayDates
from pape.monitoring.chunk_labels import segment_of
from pape.monitoring.evaluation import track
from pape.monitoring.history.labels import match_waiting, recurring_ids
from pape.monitoring.history.models import Model, Models, unused_columns
from pape.monitoring.history.resent import Recalled, RowFiles, recall
from pape.monitoring.history.row_faults import RowFaults
from pape.monitoring.history.row_tables import models_in, row_tables
from pape.monitoring.history.store import EXTRA, KEY, OWN_COLUMN, digests, has_key_of
from pape.monitoring.history.upgrade import older_digests
from pape.monitoring.production import cut
from pape.tables import capacity
from pape.tables.table import NoRowsError, Table
from pape.tables.times import microseconds
from pape.tracking.chunks import refuse_too_many


class NewRows:
    """A row is known by its id and time. It is new unless the same values were given for it before.

    Only a new file restores values that have since been replaced, so an old one undoes no correction.
    Each model's scores may come in the same table as the others', or in one of their own.
    """

    def __init__(self, models: Models) -> None:
        self._store = models.store
        self._models = models
        self._faults = RowFaults(models)
        self._spellings = {level(name): name for name in {chunk.segment for chunk in self._store.chunks()}}
        self._recurring_rows = self.rows = self.labels = 0
        self.has_changes = False

    def add(self, sources: list[Any]) -> list[Notice]:
        """Return the faults of the new rows."""
        store = self._store
        self._files = RowFiles(store, sources)
        for table in row_tables(sources, self._models):
            self._add_table(table)
        store.feed.ids_recur |= checks.ids_recur_by_design(self._recurring_rows, self.rows)
        self._check_capacity()
        if self.rows:
            match_waiting(store)
        return self._faults.notices()

    def _add_table(self, table: Table) -> None:
        store, key = self._store, str(self._models[0].schema.roles.id)
        try:
            ids = next(table.batches([key]))[key]
        except NoRowsError:
            return
        # So that `choose` returns ids that join with the user's own.
        store.feed.text_ids |= not (table.all_text or pd.api.types.is_numeric_dtype(ids))
        present = models_in(table, self._models)
        of_models = heapq.merge(
            *(self._chunks(model, table, present) for model in present), key=itemgetter(0)
        )
        for (_, period), parts in groupby(of_models, itemgetter(0)):
            self._add_chunk(period, {model: rows for _, model, rows in parts}, table, present)
        if self.has_changes:
            store.feed.decimal_mark = table.evident_decimal_mark or store.feed.decimal_mark

    def _add_chunk(
        self, period: int, parts: dict[Model, pd.DataFrame], table: Table, present: list[Model]
    ) -> None:
        """`parts` are one chunk's rows, as each model reads them."""
        recalled = {model: recall(self._models, model, rows) for model, rows in parts.items()}
        is_changed = False
        for model, rows in parts.items():
            if (own := rows[self._is_made_by(model, period, rows, present)]).empty:
                continue
            # A row that is new to one model may be an old version of one that another model has read.
            others = [one for one in parts if one.number < model.number or one in self._models.sharing(model)]
            superseded = np.concatenate([parts[one].index[recalled[one].is_superseded] for one in others])
            is_current = not is_changed and len(own) == len(rows)
            of_own = recalled[model] if is_current else recall(self._models, model, own)
            is_superseded = of_own.is_superseded | own.index.isin(superseded)
            is_changed |= self._add(model, period, own, table, of_own._replace(is_superseded=is_superseded))
        self.has_changes |= is_changed

    def _chunks(
        self, model: Model, table: Table, present: list[Model]
    ) -> Iterator[tuple[Any, Model, pd.DataFrame]]:
        """The table's rows as this model reads them, by segment and period. Their index is their position."""
        store = self._store
        unused = unused_columns(table, [one.schema for one in present])
        times = store.settings.date_format, model.monitor.timezone
        batches = model.schema.read_production(
            table, *times, unused, new_classes=store.feed.new_classes, skips_unscored=len(present) > 1
        )
        strays = StrayDates(table, store.chunking)
        with cut(map(self._respelled, strays.watch(batches)), store.chunking, table.known_rows) as (
            total,
            frames,
        ):
            self._faults.check_dates(strays)
            for rows in track(
                frames, "Storing", total, unit="period", disable=model is not present[0] or None
            ):
                period = int(microseconds(store.chunking.starts(rows[:1]))[0])
                yield (segment_of(rows), period), model, rows.set_index("position")

    def _respelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With each segment spelled as it was stored first, whichever model reads it."""
        if "segment" not in rows:
            return rows
        names = {name: self._spellings.setdefault(level(name), name) for name in rows["segment"].unique()}
        return rows.assign(segment=rows["segment"].map(names))

    def _is_made_by(self, model: Model, period: int, rows: pd.DataFrame, present: list[Model]) -> Bools:
        makers = self._models.makers(model, period, rows["time"])
        for maker in self._models:
            if maker not in present and maker.number in makers:
                raise InputError(
                    f"The scores of {rows['period'].iloc[0]} are those of {maker.name!r}, which served then. "
                    f"Add its features: {quoted(maker.schema.features)}."
                )
        return makers == model.number

    def _add(self, model: Model, period: int, rows: pd.DataFrame, table: Table, recalled: Recalled) -> bool:
        """Return whether any row was new."""
        store, segment, positions = self._store, segment_of(rows) or "", rows.index.to_series()
        keys, seen, is_seen, is_superseded = recalled
        is_new = ~is_seen
        rivals = [other for other in self._models.sharing(model) if other is not model]
        for rival in rivals:  # A later promotion has said who made these scores.
            for held in rival.chunks("size AND segment = ? AND period = ?", segment, period):
                is_new |= has_key_of(rows, rival.scored_rows(held.number))
        if is_superseded.any():
            files = positions.map(lambda position: table.locate(position)[0])
            is_in_new_file = files.isin(self._files.new).to_numpy()
            is_restored = is_in_new_file & has_key_of(rows, rows[is_superseded & is_in_new_file])
            is_new = (is_new & ~is_superseded) | is_restored
            is_doubtful = is_superseded & files.isin(self._files.doubtful)
            self._faults.ignored.update(dict.fromkeys(files[is_doubtful]))
        if not is_new.any():
            return False
        self._files.note_new_rows(table.locate(end)[0] for end in positions[is_new].agg(["min", "max"]))
        rows, keys = rows[is_new], keys[is_new]
        chunk = store.chunk_number(segment, period, rows["period"].iloc[0])
        store.insert("seen", keys.assign(chunk=chunk))
        if not store.feed.ids_recur:
            recurring = recurring_ids(store, keys[~has_key_of(keys, seen)])
            self._faults.repeated.add(recurring)
            self._recurring_rows += len(recurring)
        # A row that comes again may have been in another segment.
        moved = [self._take_out(other, rows) for other in set(seen["chunk"]) - {chunk}]
        earlier = [part for part in [*moved, store.read_rows(chunk)] if len(part)]
        merged = self._merge(earlier, rows.rename(columns=model.stored_name), model, rivals)
        store.write_rows(chunk, merged.sort_values(["instant", "id"]))
        self.rows += len(merged) - sum(map(len, earlier))
        self.labels += int(merged["label"].count() - sum(part["label"].count() for part in earlier))
        self._faults.check_features(model, chunk, rows)
        return True

    def _merge(
        self, earlier: list[pd.DataFrame], rows: pd.DataFrame, model: Model, rivals: list[Model]
    ) -> pd.DataFrame:
        """A row that comes again keeps its label and the columns that it lacks, but a score has one maker."""
        merged = pd.concat([*earlier, rows], ignore_index=True)
        if (again := merged.duplicated(KEY)).any():
            replaced = {*rows, *(rival.stored_name("prediction") for rival in rivals)}
            optional = (name for name in merged if OWN_COLUMN.fullmatch(name) or name.startswith(EXTRA))
            of_others = [name for name in optional if name not in replaced]
            merged[of_others] = merged.groupby(KEY)[of_others].ffill()
            is_own = merged[model.stored_name("prediction")].notna()
            again &= is_own.groupby([merged[key] for key in KEY]).cumsum() > 1
            of_label = list(merged.columns.intersection(["label", "label_time"]))
            # To come again with only the label filled in is no fault.
            rest = merged.drop(columns=of_label)
            for version in [digests(rest), *older_digests(self._store, rest)]:
                again &= ~pd.Series(version).duplicated()
            self._faults.replaced.add(pd.concat([merged["id"][again], rows["id"][rows.duplicated(KEY)]]))
            merged[of_label] = merged.groupby(KEY)[of_label].ffill()
        merged = merged.drop_duplicates(KEY, keep="last")
        length, width = merged.shape
        capacity.check_limit(capacity.MAX_CHUNK_ROWS, length, "rows in one period", "Use a shorter period.")
        capacity.check_limit(capacity.MAX_COLUMNS, width, "columns in one period", "Send fewer columns.")
        return merged

    def _take_out(self, chunk: int, rows: pd.DataFrame) -> pd.DataFrame:
        if (stored := self._store.read_rows(chunk)).empty:
            return stored
        if (again := has_key_of(stored, rows)).any():
            self._store.write_rows(chunk, stored[~again])
        return stored[again]

    def _check_capacity(self) -> None:
        """Each update has kept within the limits. So must all of them together."""
        query = "SELECT count(*), count(DISTINCT segment), coalesce(sum(size), 0) FROM chunks WHERE size"
        ((chunks, segments, rows),) = self._store.run(query)
        refuse_too_many(chunks)
        capacity.check_limit(capacity.MAX_SEGMENTS, segments, "segments", "Use a column with fewer values.")
        capacity.check_limit(capacity.MAX_PRODUCTION_ROWS, rows, "rows in a history", "Start another.")
