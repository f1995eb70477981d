"""Tables stored under keys. Each is one Parquet file that appears whole, so runs can share the folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pape.base.atomic import atomic_path

FORMAT_VERSION = 1
_NOTES = b"pape"


class DamagedEntryError(OSError):
    """A file in the cache is not what was written."""


@dataclass(frozen=True)
class Entry:
    """A table, and a few notes about it in JSON."""

    path: Path

    @property
    def key(self) -> str:
        return self.path.stem

    def exists(self) -> bool:
        return self.path.exists()

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def write(self, table: pd.DataFrame | pa.Table, **notes: Any) -> None:
        arrow = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False)
        arrow = arrow.replace_schema_metadata({**(arrow.schema.metadata or {}), _NOTES: json.dumps(notes)})
        with atomic_path(self.path) as scratch:
            pq.write_table(arrow, scratch, compression="zstd", use_dictionary=False, write_page_checksum=True)

    def open(self, columns: list[str] | None = None) -> tuple[pa.Table, dict[str, Any]]:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True, pre_buffer=False) as file:
                table = file.read(columns, use_threads=False)
            return table, json.loads((table.schema.metadata or {})[_NOTES])
        except PermissionError:
            raise
        except (OSError, ValueError, KeyError, pa.ArrowNotImplementedError) as error:
            raise DamagedEntryError(f"The cache entry {self.path} is damaged: {error}") from error

    def read(self) -> pd.DataFrame:
        return self.open()[0].to_pandas(use_threads=False)

    def notes(self) -> dict[str, Any]:
        return self.open(columns=[])[1]


@dataclass(frozen=True)
class Cache:
    folder: Path

    def entry(self, stage: str, key: str) -> Entry:
        return Entry(self.folder / f"v{FORMAT_VERSION}/{stage}/{key[:2]}/{key}.parquet")

    def discard_damaged(self) -> int:
        """Read every entry, since what damaged one has often damaged others. Return how many were."""
        damaged = 0
        for entry in map(Entry, self.folder.glob(f"v{FORMAT_VERSION}/*/*/[!.]*.parquet")):
            try:
                entry.open()
            except DamagedEntryError:
                entry.discard()
                damaged += 1
        return damaged
