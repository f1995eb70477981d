"""Data frames and Arrow tables, in the few types that the rest of the package expects."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pape.tables.table import Table


class PandasTable(Table):
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        # Timestamps and ids are often kept in the index, where they should be found by name.
        self.location_columns = [
            key for key in frame.index.names if isinstance(key, str) and key not in frame
        ]
        self._frame = frame.reset_index(self.location_columns) if self.location_columns else frame
        super().__init__(name, [str(column) for column in self._frame.columns], len(frame))

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        indices = [self.columns.index(column) for column in columns]
        frame = _in_native_byte_order(self._frame)  # pandas 2 cannot select from big-endian columns.
        for start in range(0, len(frame), self.batch_size):
            yield plain_frame(frame.iloc[start : start + self.batch_size].iloc[:, indices])


class ArrowTable(Table):
    """Anything that exports an Arrow stream, such as a polars frame."""

    def __init__(self, frame: Any, name: str) -> None:
        self._table = pa.table(frame)
        super().__init__(name, self._table.column_names, self._table.num_rows)

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        for start in range(0, self._table.num_rows, self.batch_size):
            yield from_arrow(self._table.select(columns).slice(start, self.batch_size))


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Integers beside nulls stay whole, so that long ids keep their digits."""
    plain = pa.table([_plain_array(column) for column in table.columns], names=table.column_names)
    return plain.to_pandas(date_as_object=False, integer_object_nulls=True)


def plain_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A shallow copy, with pandas' rarer types replaced by the usual ones."""
    frame = _in_native_byte_order(frame)
    for index, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.ArrowDtype):
            frame.isetitem(index, from_arrow(pa.table({"": pa.array(frame.iloc[:, index])}))[""].array)
        elif isinstance(kind, pd.SparseDtype):
            frame.isetitem(index, frame.iloc[:, index].sparse.to_dense())
        elif isinstance(kind, pd.PeriodDtype):
            frame.isetitem(index, frame.iloc[:, index].dt.start_time)
        elif kind == np.float16:
            frame.isetitem(index, frame.iloc[:, index].astype(np.float32))
    return frame


def _in_native_byte_order(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for index, kind in enumerate(frame.dtypes):
        if isinstance(kind, np.dtype) and not kind.isnative:
            frame.isetitem(index, frame.iloc[:, index].astype(kind.newbyteorder()))
    return frame


def _plain_array(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that pandas takes. Older releases of Arrow cannot cast the views that polars exports."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "arrow.uuid":
        return column.cast(kind.storage_type)
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_run_end_encoded(kind):
        return pa.chunked_array([column.to_pylist()], kind.value_type)
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        words = [
            pa.array(part.dictionary.to_pylist(), pa.string()).take(part.indices) for part in column.chunks
        ]
        return pa.chunked_array(words, pa.string())
    return column
