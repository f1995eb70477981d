"""Labels that come in a table of their own, and meet their rows by id."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pape.base.names import clipped, quoted
from pape.errors import InputError
from pape.tables.ids import read_ids
from pape.tables.outputs import read_labels
from pape.tables.schema import Schema
from pape.tables.sources import open_table
from pape.tables.table import NoRowsError


def read_label_table(source: Any, schema: Schema[Any], new_classes: list[str] | None = None) -> pd.DataFrame:
    """`id` and the coded `label`, once for each id that has one. There may be none yet."""
    key, label = schema.roles.id, schema.roles.label
    if not key:
        raise InputError("Labels meet their rows by an id. Name its column with --id (id=).")
    new_classes = [] if new_classes is None else new_classes
    parts = [pd.DataFrame({"id": pd.array([], "string[pyarrow]"), "label": np.empty(0)})]
    with suppress(NoRowsError):
        table = open_table(source, "labels", key)
        for piece in table.pieces([key, label]) if table.columns else []:
            labels = read_labels(piece[label], table, schema.problem, new_classes)
            if (known := ~np.isnan(labels)).any():
                parts.append(pd.DataFrame({"id": read_ids(piece[key][known], table), "label": labels[known]}))
    rows = pd.concat(parts).drop_duplicates()
    disputed = rows["id"][rows["id"].duplicated()]
    if len(disputed):
        places = map(table.locate, rows.index[rows["id"] == disputed.iloc[0]][:2])
        raise InputError(
            f"The id {clipped(disputed.iloc[0])!r} has different labels, in "
            f"{' and in '.join(f'data row {number:,} of {file}' for file, number in places)}. "
            f"Such ids: {disputed.nunique():,}. Keep one label for each."
        )
    return rows.reset_index(drop=True)


class LabelJoin:
    """Gives clean rows their labels as they pass, and then tells what did not match."""

    def __init__(self, source: Any, schema: Schema[Any], new_classes: list[str] | None = None) -> None:
        table = read_label_table(source, schema, new_classes)
        self._key = schema.roles.id
        self._ids, self._labels = pd.Index(table["id"], dtype=object), table["label"].to_numpy()
        self._matches = np.zeros(len(table), dtype=int)
        self._replaced = 0
        self._examples: list[str] = []

    def attach(self, pieces: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for piece in pieces:
            if "id" not in piece:
                raise InputError(
                    f"Production has no column {self._key!r}, so the labels cannot meet their rows."
                )
            places = self._ids.get_indexer(piece["id"].to_numpy(object))
            found, labels = places >= 0, piece["label"].to_numpy(copy=True)
            given, own = self._labels[places[found]], labels[found]
            self._replaced += int(np.sum((given != own) & ~np.isnan(own)))
            self._examples = self._examples or piece["id"].head(3).tolist()
            np.add.at(self._matches, places[found], 1)
            labels[found] = given
            yield piece.assign(label=labels)

    @property
    def unmatched(self) -> list[str]:
        """The ids whose label met no row."""
        return self._ids[self._matches == 0].tolist()

    @property
    def repeated(self) -> list[str]:
        """The ids whose label went to several rows."""
        return self._ids[self._matches > 1].tolist()

    @property
    def notes(self) -> list[str]:
        notes = [] if len(self._ids) else ["The labels table holds no labels."]
        if unmatched := self.unmatched:
            notes.append(
                f"{len(unmatched):,} of {len(self._ids):,} labels match no row: ids {quoted(unmatched, 3)}. "
                f"Production's ids look like {quoted(self._examples)}."
            )
        if repeated := self.repeated:
            notes.append(f"Rows that share an id all got its label: ids {quoted(repeated, 3)}.")
        if self._replaced:
            notes.append(
                f"The labels table replaced {self._replaced:,} different labels of production's own."
            )
        return notes
