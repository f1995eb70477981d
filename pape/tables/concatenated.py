"""Several tables as one, each after the other."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from pape.base.names import fold
from pape.tables.table import NoRowsError, Table

_COMMA_NUMBER = r"\s*[+-]?([\d. ]*,\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+)\s*"
_CALENDAR_KEYS = {"year", "quarter", "month", "week", "day", "hour", "minute"}


class Part(NamedTuple):
    table: Table
    constants: Mapping[str, Any]
    """Columns that its folders' names supply, as in `country=FR/`."""


class ConcatenatedTable(Table):
    """The parts may differ in format, in the order of their columns and in their decimal mark."""

    def __init__(self, name: str, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._starts = [0]
        tables = [part.table for part in parts]
        columns: list[str] = []
        held: set[str] = set()
        for table in tables:
            columns += [name for name in table.columns if fold(name) not in held]
            held.update(map(fold, table.columns))
        names = dict.fromkeys(key for part in parts for key in part.constants if fold(key) not in held)
        keys = {key: {part.constants.get(key) for part in parts} for key in names}
        counts = [table.known_rows for table in tables]
        known_rows = None if None in counts else sum(filter(None, counts))
        super().__init__(name, [*columns, *keys], known_rows, max(table.nested_cells for table in tables))
        self.all_text = any(table.all_text for table in tables)
        self.decimal_mark = "," if all(table.decimal_mark == "," for table in tables) else "."
        self.evident_decimal_mark = tables[0].evident_decimal_mark
        self.location_columns = {
            *(key for key, values in keys.items() if len(values) == 1 or fold(key) in _CALENDAR_KEYS),
            *(column for table in tables for column in table.location_columns),
        }

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        position = 0
        for number, (table, constants) in enumerate(self._parts):
            self._starts[number : number + 1] = [position]
            supplied = dict.fromkeys(optional) | dict(constants)
            absent = {name: supplied[name] for name in columns if name in supplied and not table.find(name)}
            own = [name for name in columns if name not in absent]
            with suppress(NoRowsError):
                for batch in table.batches(own or table.columns[:1]):
                    if table.decimal_mark != self.decimal_mark:
                        batch = batch.apply(_with_decimal_points)
                    position += len(batch)
                    yield pd.concat([batch[own], pd.DataFrame(absent, batch.index)], axis=1)[columns]

    def locate(self, position: int) -> tuple[str, int]:
        number = bisect_right(self._starts, position) - 1
        return self._parts[number].table.locate(position - self._starts[number])


def _with_decimal_points(text: pd.Series) -> pd.Series:
    return text.mask(text.str.fullmatch(_COMMA_NUMBER), text.str.replace(".", "").str.replace(",", "."))
