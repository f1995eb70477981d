"""CSV and TSV files. DuckDB works out the separator and splits the rows; every cell stays text."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pape.base.names import fold
from pape.errors import InputError
from pape.tables.capacity import MAX_COLUMNS, refuse_past
from pape.tables.duckdb_connection import bounded_connection
from pape.tables.table import Table

COMPRESSIONS: dict[str, Literal["gzip", "zstd", "none"]] = {".gz": "gzip", ".zst": "zstd"}
SPARE_COLUMNS = 2
ROWS_SEARCHED_FOR_HEADER = 100
ROWS_SEARCHED_FOR_DECIMAL_MARK = 2_000


class DelimitedTable(Table):
    """The header is the first row that names the score column, whose values also show the decimal mark."""

    all_text = True

    def __init__(self, path: Path, score: str) -> None:
        self._path = path
        self._pattern = glob.escape(str(path.resolve()))
        self._compression = COMPRESSIONS.get(path.suffix.lower(), "none")
        # DuckDB prefers the separator that gives most cells, even decimal commas. Then no header
        # names the score, and the others get a turn. If the name is mistyped, the first is the best guess.
        for dialect in [{}, {"delim": ";"}, {"delim": "\t"}, {}]:
            self._separator, self._width = self._sniff(**dialect)
            refuse_past(MAX_COLUMNS, self._width, f"columns in {path}", "Keep only the model's inputs.")
            top: pa.RecordBatch = next(self._batches(ROWS_SEARCHED_FOR_DECIMAL_MARK), None)
            if top is None:
                raise InputError(f"{path} is empty.")
            first_rows = top.slice(0, ROWS_SEARCHED_FOR_HEADER).to_pylist()
            rows = [[(cell or "").strip() for cell in row.values()] for row in first_rows]
            self._header_row = _find_header(rows, score)
            if fold(score) in map(fold, rows[self._header_row]):
                break
        header = rows[self._header_row]
        self._named_width = max((place + 1 for place, name in enumerate(header) if name), default=0)
        names = [name or f"Unnamed: {place}" for place, name in enumerate(header[: self._named_width])]
        super().__init__(str(path), names, known_rows=None)

        if len(names) == 1 and not self.find(score):
            raise InputError(
                f"Cannot split {path} into columns: it starts with {names[0][:60]!r}. Separate cells with commas, "
                "semicolons or tabs, and close every quote."
            )
        scores = top.column(names.index(self.require(score))).slice(self._header_row + 1)
        if pc.any(pc.match_substring_regex(scores, r"^\s*\d?,\d")).as_py():
            self.decimal_mark = ","

    def _read(self, places: list[int]) -> Iterator[pd.DataFrame]:
        to_skip, position, last_cell = self._header_row + 1, 0, ""
        for batch in self._batches(self.rows_per_piece):
            batch, to_skip = batch.slice(min(to_skip, len(batch))), max(to_skip - len(batch), 0)
            if self._named_width > 1:  # In a file of scores alone, an empty cell is a missing score.
                batch = batch.filter(_has_text(batch.columns))
            self._check_lengths(batch, position)
            position += len(batch)
            last_cell = batch.column(self._named_width - 1)[-1].as_py() if len(batch) else last_cell
            yield batch.select(places).to_pandas()
        if "\n" in last_cell and last_cell.count(self._separator) >= self._named_width - 1:
            raise InputError(
                f"Data row {position:,} of {self.name} opens a quote that runs on to the end of the file: "
                f"{last_cell[:60]!r}. Close or remove the quote."
            )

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

    def _sniff(self, **options: object) -> tuple[str, int]:
        """The separator and the number of columns."""
        options |= {"compression": self._compression, "quote": '"', "comment": "", "sample_size": 2048}
        options |= {"all_varchar": True, "null_padding": True, "strict_mode": False, "parallel": False}
        arguments = ", ".join(f"{name} = ${name}" for name in options)
        query = f"SELECT Delimiter, len(Columns) FROM sniff_csv($path, {arguments})"
        with self._connect(MAX_COLUMNS) as connection:
            return connection.execute(query, {"path": self._pattern, **options}).fetchall()[0]

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        """Rows of any length come through, so that title rows can be told from broken ones afterwards.

        An empty cell is "", an absent one is null, and surplus ones land in spare columns.
        """
        with self._connect(self._width) as connection:
            relation = connection.read_csv(
                self._pattern,
                compression=self._compression,
                sep=self._separator,
                quotechar='"',
                escapechar='"',
                columns={f"column{place}": "VARCHAR" for place in range(self._width + SPARE_COLUMNS)},
                na_values="\x01",
                null_padding=True,
                strict_mode=False,
                auto_detect=False,
                header=False,
                parallel=False,
                hive_partitioning=False,
                buffer_size=2**22,
            )
            with relation.to_arrow_reader(rows) as batches:
                yield from batches

    @contextmanager
    def _connect(self, columns: int) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with bounded_connection(columns) as connection:
                yield connection
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                f"Too many columns in {self._path}, or cells too long: the limit is {MAX_COLUMNS:,} columns."
            ) from error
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
