"""DuckDB, held to a fixed amount of memory. Left alone, it keeps all that it has read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

MEGABYTES_PER_COLUMN = 0.25


@contextmanager
def bounded_connection(columns: int, megabytes: int = 96) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that spills to a scratch folder past `megabytes`, plus working room for each column."""
    with tempfile.TemporaryDirectory(prefix="pape-") as folder:
        settings = {
            "memory_limit": f"{megabytes + round(columns * MEGABYTES_PER_COLUMN)}MB",
            "temp_directory": folder,
            "threads": "1",
            "enable_external_file_cache": "false",
            "autoinstall_known_extensions": "false",
        }
        with duckdb.connect(config={**settings}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
