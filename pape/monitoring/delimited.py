"""CSV and TSV files. DuckDB works out the separator and splits the rows; every cell stays text."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pape.errors import InputError
from pape.monitoring.capacity import MAX_COLUMNS, refuse_past
from pape.monitoring.names import fold
from pape.monitoring.tables import Table

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
ROWS_SEARCHED_FOR_HEADER = 100
ROWS_SEARCHED_FOR_DECIMAL_MARK = 2_000

_SNIFF = """
    SELECT Delimiter, Escape, len(Columns)
    FROM sniff_csv($path, compression = $compression, all_varchar = true, quote = '"', comment = '',
                   null_padding = true, strict_mode = false, parallel = false, sample_size = 2048)
"""
# Rows of any length are let through, so that title rows can be told from broken ones afterwards: an empty
# cell is '', an absent one is NULL, and a surplus one lands in a spare column.
_READ = """
    FROM read_csv($path, compression = $compression, delim = $separator, escape = $escape, columns = $columns,
                  quote = '"', auto_detect = false, header = false, nullstr = chr(1), null_padding = true,
                  strict_mode = false, parallel = false, hive_partitioning = false, buffer_size = 8000000)
"""


class DelimitedTable(Table):
    """The header is the first row that names the score column, whose values also show the decimal mark."""

    all_text = True

    def __init__(self, path: Path, score: str) -> None:
        self._path = path
        self._source = {
            "path": glob.escape(str(path.resolve())),
            "compression": COMPRESSIONS.get(path.suffix.lower(), "none"),
        }
        with self._connect() as connection:
            [(self._separator, escape, self._width)] = connection.execute(_SNIFF, self._source).fetchall()
        refuse_past(MAX_COLUMNS, self._width, f"columns in {path}", "Keep only the model's inputs.")
        self._escape = "\\" if escape == "\\" else '"'

        top = next(self._batches(ROWS_SEARCHED_FOR_DECIMAL_MARK), None)
        if top is None:
            raise InputError(f"{path} is empty.")
        first_rows = top.slice(0, ROWS_SEARCHED_FOR_HEADER).to_pylist()
        rows = [[(cell or "").strip() for cell in row.values()] for row in first_rows]
        self._header_row = _find_header(rows, score)
        header = rows[self._header_row]
        self._named_width = max((place + 1 for place, name in enumerate(header) if name), default=0)
        names = [name or f"Unnamed: {place}" for place, name in enumerate(header[: self._named_width])]
        super().__init__(str(path), names, known_rows=None)

        scores = top.column(names.index(self.require(score))).slice(self._header_row + 1)
        if pc.any(pc.match_substring_regex(scores, r"^\s*\d?,\d")).as_py():
            self.decimal_mark = ","

    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        to_skip, position = self._header_row + 1, 0
        for batch in self._batches(self.rows_per_piece):
            batch, to_skip = batch.slice(min(to_skip, len(batch))), max(to_skip - len(batch), 0)
            batch = batch.filter(_has_text(batch.columns))
            self._check_lengths(batch, position)
            position += len(batch)
            yield batch.select(places).to_pandas()

    def _check_lengths(self, batch: pa.RecordBatch, position: int) -> None:
        too_short = batch.column(self._named_width - 1).is_null().to_numpy(zero_copy_only=False)
        too_long = _has_text(batch.columns[self._named_width :])
        if (wrong := too_short | too_long).any():
            row = int(wrong.argmax())
            cells = [cell for cell in batch.slice(row, 1).to_pylist()[0].values() if cell is not None]
            raise InputError(
                f"Data row {position + row + 1:,} of {self.name} has {'fewer' if too_short[row] else 'more'} "
                f"cells than the header's {self._named_width}: {self._separator.join(cells)[:80]!r}. "
                f"Remove or complete the row, and put quotes around values that contain {self._separator!r}."
            )

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        columns = {f"column{place}": "VARCHAR" for place in range(self._width + 2)}
        dialect = {"separator": self._separator, "escape": self._escape, "columns": columns}
        with self._connect() as connection:
            yield from pa.RecordBatchReader.from_stream(
                connection.sql(_READ, params=self._source | dialect).to_arrow_reader(rows)
            )

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).splitlines()[:3])[:300]
            raise InputError(
                f"Cannot read {self._path} as a table. Save it as CSV in UTF-8, or as Parquet. ({cause})"
            ) from error


def _find_header(rows: list[list[str]], score: str) -> int:
    """Without the score column, the first of the fullest rows supplies the names to suggest."""
    filled = [sum(map(bool, row)) for row in rows]
    for number, row in enumerate(rows):
        if fold(score) in map(fold, row) and 2 * filled[number] > max(filled):
            return number
    return next(number for number, count in enumerate(filled) if count >= max(filled) - 1)


def _has_text(columns: list[pa.Array]) -> np.ndarray:
    found = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        found |= pc.not_equal(pc.utf8_trim_whitespace(column.fill_null("")), "").to_numpy(
            zero_copy_only=False
        )
        if found.all():
            break
    return found
