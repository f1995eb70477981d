"""The saved monitor: a zip of `monitor.json` and `reference.parquet`. It holds data, never code or models."""

import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pape.base.atomic import atomic_path
from pape.errors import InputError
from pape.monitoring.reference import CleanReference
from pape.monitoring.schema import Schema
from pape.problems.inputs import LabelCoding
from pape.tables import capacity

FORMAT = "pape-monitor"
VERSION = 1


def write_monitor(path: Path, settings: dict[str, Any], reference: CleanReference) -> None:
    header = {
        "format": FORMAT,
        "version": VERSION,
        "settings": settings,
        "schema": asdict(reference.schema),
        "notes": reference.notes,
    }
    rows = pa.Table.from_pandas(reference.rows, preserve_index=False).replace_schema_metadata()
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("monitor.json", json.dumps(header, indent=1))
        parquet = io.BytesIO()
        pq.write_table(rows, parquet, compression="zstd")
        archive.writestr("reference.parquet", parquet.getvalue())


def read_monitor(path: Path) -> tuple[dict[str, Any], CleanReference]:
    if not path.is_file():
        raise InputError(f"The saved monitor {path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("monitor.json"))
            _check_version(header, path)
            parquet = pq.ParquetFile(io.BytesIO(archive.read("reference.parquet")))
        count = parquet.metadata.num_rows
        capacity.refuse_past(capacity.MAX_REFERENCE_ROWS, count, "reference rows", "Fit on a random sample.")
        schema = Schema(**header["schema"] | {"coding": LabelCoding(**header["schema"]["coding"])})
        rows = parquet.read().replace_schema_metadata().to_pandas()
        needed = {"score", "prediction", "label", *(f"x{place}" for place in range(len(schema.features)))}
        if absent := needed - set(rows):
            raise KeyError(*absent)
        return dict(header["settings"]), CleanReference(schema, rows, list(header["notes"]))
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a saved monitor, or is damaged ({error}). Fit it again.") from error


def _check_version(header: dict[str, Any], path: Path) -> None:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, but this release reads {VERSION}. Upgrade pape."
        )
