"""Parquet files, read in bounded memory however large their row groups are."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pape.base.atomic import name_write_errors
from pape.errors import InputError
from pape.tables.frames import from_arrow
from pape.tables.table import Table

COLUMNS_AT_ONCE = 100


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with pq.ParquetFile(path) as file:
                super().__init__(
                    str(path), file.schema_arrow.names, file.metadata.num_rows, _nested_cells(file.metadata)
                )
                # Spark writes instants as INT96 in UTC, a type that has no room for the zone.
                by_spark = any(key.startswith(b"org.apache.spark") for key in file.metadata.metadata or {})
                self._utc_columns = {c.path for c in file.schema if by_spark and c.physical_type == "INT96"}
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from error

    def read(self, columns: list[str], optional: Collection[str]) -> Iterator[pd.DataFrame]:
        try:
            with pq.ParquetFile(
                self._path,
                buffer_size=2**16,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Spark's would overflow as nanoseconds.
            ) as file:
                is_wide = len(columns) > COLUMNS_AT_ONCE
                yield from (
                    self._read_wide(file, columns) if is_wide else map(from_arrow, self._parts(file, columns))
                )
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "filename", None):
                raise
            raise InputError(f"{self.name} is damaged: {error}") from error

    def _parts(
        self, file: pq.ParquetFile, columns: list[str], groups: list[int] | None = None
    ) -> Iterator[pa.Table]:
        for batch in file.iter_batches(self.batch_size, groups, columns, use_threads=False):
            part = pa.table(batch).select(columns)
            for index in map(columns.index, self._utc_columns.intersection(columns)):
                part = part.set_column(index, columns[index], part[index].cast(pa.timestamp("us", "UTC")))
            yield part

    def _read_wide(self, file: pq.ParquetFile, columns: list[str]) -> Iterator[pd.DataFrame]:
        """Arrow holds megabytes for each column that it is reading, so a few at a time are spilled to disk."""
        subsets = [
            columns[start : start + COLUMNS_AT_ONCE] for start in range(0, len(columns), COLUMNS_AT_ONCE)
        ]
        for group in range(file.num_row_groups):
            with name_write_errors(Path(tempfile.gettempdir())), ExitStack() as stack:
                scratches = [stack.enter_context(tempfile.TemporaryFile()) for _ in subsets]
                spilled = [
                    _spill(self._parts(file, subset, [group]), to)
                    for subset, to in zip(subsets, scratches, strict=True)
                ]
                for batches in zip(*spilled, strict=True):
                    yield from_arrow(
                        pa.table([array for batch in batches for array in batch.columns], columns)
                    )


def _nested_cells(metadata: pq.FileMetaData) -> int:
    group = metadata.row_group(0) if metadata.num_row_groups else None
    if not (group and group.num_rows):
        return 0
    return sum(group.column(index).num_values // group.num_rows - 1 for index in range(group.num_columns))


def _spill(parts: Iterator[pa.Table], scratch: IO[bytes]) -> Iterator[pa.RecordBatch]:
    if (first := next(parts, None)) is None:
        return iter([])
    with pa.ipc.new_stream(scratch, first.schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part)
    scratch.seek(0)
    return iter(pa.ipc.open_stream(scratch))
