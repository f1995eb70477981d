"""Writing a table in the format that a file's extension names."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from pape.base.atomic import atomic_path
from pape.base.spreadsheet import csv_text
from pape.errors import InputError
from pape.monitoring.summary import Summary

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".parquet")
REPORT_SUFFIXES = (*TABLE_SUFFIXES, ".html")


def check_output(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")


def write_outputs(table: pd.DataFrame, paths: Sequence[Path], summary: Summary | None = None) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as stack:
        for path in paths:
            check_output(path, REPORT_SUFFIXES if summary else TABLE_SUFFIXES)
            _write(table, stack.enter_context(atomic_path(path.expanduser())), summary)


def _write(table: pd.DataFrame, path: Path, summary: Summary | None) -> None:
    match path.suffix.lower():
        case ".csv":
            path.write_bytes(csv_text(table).encode())
        case ".tsv":
            path.write_bytes(csv_text(table, "\t").encode())
        case ".json":
            table.to_json(path, orient="records", date_format="iso", double_precision=15, indent=1)
        case ".parquet":
            table.to_parquet(path, index=False)
        case ".html" if summary:
            from pape.monitoring.output.page import render_report

            path.write_text(render_report(table, summary), encoding="utf-8")
