"""Choosing the reader for what the user handed over."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from pape.errors import InputError
from pape.tables.delimited import DelimitedTable
from pape.tables.table import ArrowTable, PandasTable, ParquetTable, Table

PARQUET_SUFFIXES = {".parquet", ".pq", ".parq"}
UNSUPPORTED_SUFFIXES = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".pkl", ".pape"}


def open_table(source: Any, role: str, score: str) -> Table:
    """Open a path or a data frame as the reference or the production table."""
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser(), role, score)
    if isinstance(source, pd.DataFrame):
        return PandasTable(source, f"the {role} table")
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return ArrowTable(source, f"the {role} table")
    raise InputError(
        f"The {role} table must be a path, a pandas or polars DataFrame or an Arrow table, "
        f"not {type(source).__name__}."
    )


def _open_file(path: Path, role: str, score: str) -> Table:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"The {role} file {path} {problem}.")
    if path.stat().st_size == 0:
        raise InputError(f"The {role} file {path} is empty.")
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"The {role} file {path} must be CSV or TSV (plain, .gz or .zst), or Parquet.")
    return ParquetTable(path) if suffix in PARQUET_SUFFIXES else DelimitedTable(path, score)
