"""Files with one JSON object on each line."""

import json
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pape.base.names import truncated
from pape.errors import InputError
from pape.tables.capacity import MAX_COLUMNS
from pape.tables.table import Table
from pape.tables.text_files import read_lines

_ADVICE = "Write one object on each line, as pandas does with orient='records', lines=True."


class JsonLinesTable(Table):
    """Writers leave out the keys of missing values, so only the whole file can tell what its columns are."""

    def __init__(self, path: Path) -> None:
        self._path = path
        keys: dict[str, Any] = {}
        count = 0
        for record in self._records():
            keys |= record
            count += 1
            if len(keys) > MAX_COLUMNS:
                break
        nested_cells = sum(len(value) for value in keys.values() if isinstance(value, list))
        super().__init__(str(path), list(keys), count, nested_cells)

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        rows = ([record.get(column) for column in columns] for record in self._records())
        while batch := list(islice(rows, self.batch_size)):
            yield pd.DataFrame(batch, columns=columns, dtype=object)

    def _records(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(read_lines(self._path, _ADVICE), 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                shown = truncated(line.strip())
                raise InputError(
                    f"Line {number:,} of {self._path} is not one JSON object: {shown!r}. {_ADVICE}"
                )
            yield record
