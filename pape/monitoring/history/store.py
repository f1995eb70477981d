"""The history's SQLite file: its tables, its version, and transactions that happen whole or not at all."""

import errno
import io
import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pape.errors import InputError

DATABASE, MONITOR = "history.sqlite", "monitor.pape"
VERSION = 1
_APPLICATION = int.from_bytes(b"pape")

# A chunk is one period of one segment. Times are microseconds since 1970, and arrays are in NumPy's format.
_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE chunks (
    chunk INTEGER PRIMARY KEY AUTOINCREMENT, segment TEXT NOT NULL, period INTEGER NOT NULL, name TEXT,
    size INTEGER, last INTEGER, labelled INTEGER DEFAULT 0, next_label_due INTEGER,
    stale INTEGER DEFAULT 1, filling INTEGER DEFAULT 0, status TEXT, alert_told INTEGER DEFAULT 0,
    UNIQUE (segment, period)
);
CREATE INDEX chunks_by_period ON chunks (period);
CREATE TABLE contents (chunk INTEGER PRIMARY KEY, parquet BLOB);
CREATE TABLE assessments (chunk INTEGER PRIMARY KEY, assessment TEXT);
CREATE TABLE tracking (chunk INTEGER PRIMARY KEY, evidence BLOB, state BLOB);
CREATE TABLE seen (
    id TEXT, instant INTEGER, digest INTEGER, chunk INTEGER, PRIMARY KEY (id, instant, digest)
) WITHOUT ROWID;
CREATE TABLE labels (id TEXT PRIMARY KEY, label REAL) WITHOUT ROWID;
CREATE TABLE unmatched (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE audited (id TEXT PRIMARY KEY, answered INTEGER DEFAULT 0) WITHOUT ROWID;
CREATE TABLE label_tables (digest TEXT PRIMARY KEY, source TEXT);
CREATE TABLE revisions (
    chunk INTEGER, made_at TEXT, metric TEXT, rows INTEGER, labelled_rows INTEGER,
    estimate REAL, lower REAL, upper REAL, realized REAL, status TEXT, filling INTEGER
);
CREATE TABLE faults (found_at TEXT, notice TEXT, told INTEGER DEFAULT 0)
"""
AMONG = "IN (SELECT value FROM json_each(?))"
"""Ends a condition whose parameter is `listed(values)`, however many they are."""
EXTRA = "extra:"
"""Begins the stored name of a column that the monitor does not use."""
REFERENCE = 0
"""The place in `contents` of the reference's columns that the monitor does not use."""


class Store(sqlite3.Connection):
    def create_tables(self) -> None:
        for statement in _TABLES.split(";"):
            self.execute(statement)
        self.execute(f"PRAGMA application_id = {_APPLICATION}")
        self.execute(f"PRAGMA user_version = {VERSION}")

    def all(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        return self.execute(query, parameters).fetchall()

    def column(self, query: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def one(self, query: str, *parameters: Any) -> Any:
        """The first value, or None."""
        return next(iter(self.column(query, *parameters)), None)

    def frame(self, query: str, *parameters: Any) -> pd.DataFrame:
        cursor = self.execute(query, parameters)
        return pd.DataFrame(map(tuple, cursor), columns=[column[0] for column in cursor.description])

    def insert(self, how_and_where: str, rows: pd.DataFrame) -> None:
        values = zip(*(rows[column].to_numpy(object).tolist() for column in rows), strict=True)
        self.executemany(f"INSERT {how_and_where} VALUES ({', '.join('?' * rows.shape[1])})", values)

    def setting(self, name: str) -> Any:
        return json.loads(self.one("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set(self, **settings: Any) -> bool:
        """Whether any has changed."""
        changed = [(name, json.dumps(new)) for name, new in settings.items() if new != self.setting(name)]
        self.executemany("REPLACE INTO settings VALUES (?, ?)", changed)
        return bool(changed)

    def now(self) -> Any:
        """The time of the newest row, or None."""
        return self.one("SELECT last FROM chunks WHERE size ORDER BY period DESC, last DESC LIMIT 1")

    def read_rows(self, chunk: int, columns: list[str] | None = None) -> pd.DataFrame:
        parquet = self.one("SELECT parquet FROM contents WHERE chunk = ?", chunk)
        if parquet is None:
            return pd.DataFrame()
        return (
            pq.ParquetFile(pa.BufferReader(parquet), page_checksum_verification=True)
            .read(columns)
            .to_pandas()
        )

    def write_rows(self, chunk: int, rows: pd.DataFrame) -> None:
        parquet = io.BytesIO()
        table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
        pq.write_table(table, parquet, compression="zstd", use_dictionary=False, write_page_checksum=True)
        self.all("REPLACE INTO contents VALUES (?, ?)", chunk, parquet.getvalue())


@contextmanager
def transaction(folder: Path, *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """One writer goes at a time, and others wait for it. Nothing is kept unless the block succeeds."""
    path = folder / DATABASE
    if not (create or path.is_file()):
        raise _not_a_history(folder)
    try:
        with closing(sqlite3.connect(path, timeout=0.5, isolation_level=None, factory=Store)) as store:
            store.row_factory = sqlite3.Row
            _check_version(folder, *_begin(store, write or create), create)
            yield store
            store.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error
        if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            code = errno.ENOSPC if kind == "SQLITE_FULL" else errno.EIO
            advice = "The history is as it was. Check the disk's space and permissions"
            raise OSError(code, f"{str(error).capitalize()}. {advice}", str(path)) from error
        raise


def _begin(store: Store, write: bool) -> tuple[int, int]:
    attempts = count()
    while True:  # In short waits, since SQLite's own cannot be interrupted.
        try:
            store.execute("PRAGMA cache_size = -65536")
            store.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            return store.one("PRAGMA application_id"), store.one("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            store.rollback()
            if next(attempts) == 4:
                logging.getLogger("pape").warning("Waiting for another command to finish with the history.")


def _check_version(folder: Path, application: int, version: int, create: bool) -> None:
    if create:
        if application or version:
            raise InputError(f"{folder} holds a history already. Add to it with pape update.")
    elif application != _APPLICATION:
        raise _not_a_history(folder)
    elif version > VERSION:
        raise InputError(
            f"{folder} has format version {version}, but this release reads {VERSION}. Upgrade pape."
        )


def _not_a_history(folder: Path) -> InputError:
    return InputError(f"There is no history in {folder}. Start one with pape init (History.init).")


def listed(values: pd.Series) -> str:
    return json.dumps(values.to_numpy(object).tolist())


def microseconds(times: Any) -> np.ndarray:
    return np.asarray(times, dtype="datetime64[us]").astype(np.int64)


def digests(rows: pd.DataFrame) -> np.ndarray:
    """A number for each row's values, but for the columns that the monitor does not use."""
    used = rows[sorted(name for name in rows if not name.startswith(EXTRA))]
    alike = used.assign(
        **used.select_dtypes(float).fillna(np.inf) + 0.0
    )  # NaN and 0 have several bit patterns.
    return pd.util.hash_pandas_object(alike, index=False).to_numpy().view(np.int64)


def packed(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def unpacked(blob: bytes) -> np.ndarray:
    return np.load(io.BytesIO(blob), allow_pickle=False)
