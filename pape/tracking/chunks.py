"""Cutting production into chunks without holding it in memory."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pape.base.names import fold, suggestion
from pape.errors import InputError
from pape.tables import capacity
from pape.tables.duckdb_connection import bounded_connection
from pape.tables.table import rows_per_piece

DEFAULT_CHUNK_SIZE = 2_000
PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True)
class Chunking:
    """At most one of a size, a count and a calendar period."""

    size: int | None = None
    count: int | None = None
    period: str | None = None

    def __post_init__(self) -> None:
        if sum(choice is not None for choice in (self.size, self.count, self.period)) > 1:
            raise InputError("Give only one of the chunk size, the number of chunks and the period.")
        for what, number in [("chunk size", self.size), ("number of chunks", self.count)]:
            if number is not None and not (isinstance(number, Integral) and number >= 1):
                raise InputError(f"The {what} must be a whole number of at least 1, not {number!r}.")
        if self.period is not None and fold(str(self.period)) not in PERIODS:
            raise InputError(f"Unknown period {self.period!r}. {suggestion(str(self.period), list(PERIODS))}")

    @property
    def frequency(self) -> str | None:
        return PERIODS[fold(self.period)] if self.period else None

    def sizes(self, rows: int) -> list[int]:
        """The chunks of one segment or period. A remainder under half a chunk joins the one before it."""
        if self.period:
            return [rows]
        size = self.size or DEFAULT_CHUNK_SIZE
        count = min(self.count, rows) if self.count else max(1, (rows + size // 2) // size)
        _refuse_too_many_chunks(count)
        if self.count:
            return [rows // count + (number < rows % count) for number in range(count)]
        return [size] * (count - 1) + [rows - size * (count - 1)]


class Chunks(NamedTuple):
    total: int
    frames: Iterator[pd.DataFrame]


@contextmanager
def cut(pieces: Iterable[pd.DataFrame], chunking: Chunking) -> Iterator[Chunks]:
    """Pass every piece to a scratch file, then read chunks back from it.

    So a fault in the last row shows before any slow work, and rows may come in any order of time and segment.
    """
    with tempfile.TemporaryDirectory(prefix="pape-") as folder:
        scratch = Path(folder) / "rows.parquet"
        keys, group_sizes = _spool(pieces, chunking, scratch)
        sizes = [size for group in sorted(group_sizes) for size in chunking.sizes(group_sizes[group])]
        _refuse_too_many_chunks(len(sizes))
        capacity.refuse_past(capacity.MAX_CHUNK_ROWS, max(sizes), "rows in one chunk", "Use smaller chunks.")
        columns = len(pq.read_schema(scratch))
        with bounded_connection(columns, megabytes=384) as connection:
            rows = connection.from_parquet(str(scratch), hive_partitioning=False)
            if keys:
                rows = rows.order(", ".join(f'"{key}"' for key in [*keys, "position"]))
            with rows.to_arrow_reader(rows_per_piece(columns)) as batches:
                yield Chunks(len(sizes), _regroup(iter(batches), sizes))


def _spool(
    pieces: Iterable[pd.DataFrame], chunking: Chunking, path: Path
) -> tuple[list[str], Counter[tuple]]:
    """Write the pieces. Return the columns that group the rows, and the size of each group."""
    group_sizes: Counter[tuple] = Counter()
    writer = None
    try:
        for piece in pieces:
            if chunking.frequency:
                piece = piece.assign(period=piece["time"].dt.to_period(chunking.frequency).dt.start_time)
            keys = [key for key in ("segment", "period") if key in piece]
            group_sizes.update(piece[keys].value_counts().to_dict() if keys else {(): len(piece)})
            _refuse_too_many_chunks(len(group_sizes))
            table = pa.Table.from_pandas(piece.assign(position=piece.index), preserve_index=False)
            writer = writer or pq.ParquetWriter(path, table.schema)
            writer.write_table(table)
    finally:
        if writer:
            writer.close()
    return keys, group_sizes


def _regroup(batches: Iterator[pa.RecordBatch], sizes: list[int]) -> Iterator[pd.DataFrame]:
    waiting = pa.table(next(batches))
    for size in sizes:
        while len(waiting) < size:
            waiting = pa.concat_tables([waiting, pa.table(next(batches))])
        yield waiting.slice(0, size).to_pandas()
        waiting = waiting.slice(size)


def _refuse_too_many_chunks(count: int) -> None:
    capacity.refuse_past(capacity.MAX_CHUNKS, count, "chunks", "Use larger chunks or a longer period.")
