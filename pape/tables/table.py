"""Tables that are read a piece at a time, whether they are files or data frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pape.base.names import fold, quoted, suggestion
from pape.errors import InputError
from pape.tables.capacity import MAX_COLUMNS, refuse_past

CELLS_PER_PIECE = 1_000_000


def rows_per_piece(columns: int) -> int:
    return CELLS_PER_PIECE // max(columns, 20)


class Table(ABC):
    """Named columns, whose rows come in pieces indexed by position."""

    all_text = False
    """Whether numbers arrive as text, like everything else."""
    decimal_mark = "."

    def __init__(self, name: str, columns: Sequence[str], known_rows: int | None) -> None:
        refuse_past(MAX_COLUMNS, len(columns), f"columns in {name}", "Keep only the model's inputs.")
        self.name = name
        self.columns = list(columns)
        self.known_rows = known_rows
        self.rows_per_piece = rows_per_piece(len(columns))

    @abstractmethod
    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        """Yield the columns at these places, in this order."""

    def pieces(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield the given columns under the names that they were asked for by."""
        places = {column: self.columns.index(self.require(column)) for column in columns}
        distinct = sorted(set(places.values()))
        position = 0
        for piece in self._read(distinct):
            if len(piece):
                piece = piece.iloc[:, [distinct.index(place) for place in places.values()]]
                yield piece.set_axis(list(places), axis=1).set_axis(range(position, position + len(piece)))
                position += len(piece)
        if position == 0:
            raise InputError(f"There are no rows in {self.name}.")

    def find(self, column: str) -> str | None:
        """This table's spelling of a column's name, if it has the column."""
        matches = [name for name in self.columns if name == column]
        matches = matches or [name for name in self.columns if fold(name) == fold(column)]
        if len(matches) > 1:
            raise InputError(
                f"There are several columns named {quoted(matches)} in {self.name}. Rename them."
            )
        return matches[0] if matches else None

    def require(self, column: str) -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"There is no column {column!r} in {self.name}. {suggestion(column, self.columns)}"
            )
        return found


class PandasTable(Table):
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        # A time series keeps its timestamps in the index, where they should be found by name.
        if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name not in [None, *frame.columns]:
            frame = frame.reset_index()
        super().__init__(name, [str(column) for column in frame.columns], len(frame))
        self._frame = frame

    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self._frame), self.rows_per_piece):
            yield self._frame.iloc[start : start + self.rows_per_piece, places]


class ArrowTable(Table):
    """Anything that exports an Arrow stream, such as a polars frame."""

    def __init__(self, frame: Any, name: str) -> None:
        self._table = pa.table(frame)
        super().__init__(name, self._table.column_names, self._table.num_rows)

    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        for start in range(0, self._table.num_rows, self.rows_per_piece):
            yield _to_pandas(self._table.select(places).slice(start, self.rows_per_piece))


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with pq.ParquetFile(path) as file:
                super().__init__(str(path), file.schema_arrow.names, file.metadata.num_rows)
        except pa.ArrowException as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from error

    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        columns = [self.columns[place] for place in places]
        try:
            # Buffered reading keeps a file with one huge row group out of memory.
            with pq.ParquetFile(self._path, buffer_size=2**16, pre_buffer=False) as file:
                for batch in file.iter_batches(self.rows_per_piece, columns=columns):
                    yield _to_pandas(pa.table(batch).select(columns))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is damaged: {error}") from error


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    fields = [field.with_type(_plain_type(field.type)) for field in table.schema]
    return table.cast(pa.schema(fields)).to_pandas(ignore_metadata=True, date_as_object=False)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Decimals would become Python objects, and pandas cannot take the dictionaries that polars exports."""
    if pa.types.is_decimal(kind):
        return pa.float64()
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return pa.dictionary(pa.int32(), pa.large_string())
    return kind
