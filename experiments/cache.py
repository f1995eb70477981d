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


@dataclass(frozen=True)
class Entry:
    """A table, and a few notes about it in JSON."""

    path: Path

    def exists(self) -> bool:
        return self.path.exists()

    def write(self, table: pd.DataFrame, **notes: Any) -> None:
        arrow = pa.Table.from_pandas(table, preserve_index=False)
        arrow = arrow.replace_schema_metadata({**arrow.schema.metadata, _NOTES: json.dumps(notes)})
        with atomic_path(self.path) as scratch:
            pq.write_table(arrow, scratch, compression="zstd", use_dictionary=False)

    def read(self) -> pd.DataFrame:
        return pq.ParquetFile(self.path).read(use_threads=False).to_pandas(use_threads=False)

    def notes(self) -> dict[str, Any]:
        return json.loads(pq.read_schema(self.path).metadata[_NOTES])


@dataclass(frozen=True)
class Cache:
    folder: Path

    def entry(self, stage: str, key: str) -> Entry:
        return Entry(self.folder / f"v{FORMAT_VERSION}" / stage / key[:2] / f"{key}.parquet")
