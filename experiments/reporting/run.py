"""The stored results of one run, from which every table and figure is built."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pape.base.atomic import atomic_path
from pape.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

SCENARIO = ["dataset", "model"]
CASE = [*SCENARIO, "chunk", "metric"]

_SCENARIO_TYPES: dict[str, type] = dict.fromkeys(SCENARIO, str)
COLUMNS: dict[str, dict[str, type]] = {
    "estimates": _SCENARIO_TYPES
    | {"method": str, "chunk": int, "metric": str}
    | dict.fromkeys(["estimate", "lower", "upper", "realized", "se", "reference"], float)
    | {"warned": bool},
    "chunks": {
        "dataset": str,
        "chunk": int,
        "size": int,
        "condition": str,
        "strength": float,
        "shift": float,
    },
    "scenarios": _SCENARIO_TYPES
    | dict.fromkeys(["task", "state", "status", "reason"], str)
    | {"reference_rows": float},  # unknown where the data could not be prepared
    "timeline": _SCENARIO_TYPES | {"chunk": int, "metric": str, "realized": float},
    "costs": _SCENARIO_TYPES
    | {"method": str, "chunks": int, "fit_seconds": float, "estimate_seconds": float},
    "failures": _SCENARIO_TYPES | dict.fromkeys(["method", "stage", "error"], str),
}


@dataclass(eq=False)
class Run:
    """Six tables and a manifest. docs/results-format.md describes each column and key."""

    estimates: pd.DataFrame
    chunks: pd.DataFrame
    scenarios: pd.DataFrame
    timeline: pd.DataFrame
    costs: pd.DataFrame
    failures: pd.DataFrame
    manifest: dict[str, Any]

    def __post_init__(self) -> None:
        for name in COLUMNS:
            setattr(self, name, _with_stored_types(name, getattr(self, name)))
        absent = [key for key in ("experiment", "data", "protocol", "methods") if key not in self.manifest]
        if absent:
            raise InputError(f"The manifest lacks {', '.join(absent)}.")
        unlisted = set(self.estimates["method"].unique()) - set(self.manifest["methods"])
        if unlisted:
            raise InputError(f"The manifest does not list the methods {', '.join(sorted(unlisted))}.")

    def save(self, folder: str | Path) -> None:
        """Write the run. A folder never holds a manifest beside the tables of another run."""
        folder = Path(folder)
        manifest = json.dumps({**self.manifest, "format_version": FORMAT_VERSION}, indent=1)
        with ExitStack() as renames:  # last in, first out: the manifest appears after the tables
            renames.enter_context(atomic_path(folder / MANIFEST)).write_text(manifest + "\n", "utf-8")
            for name in COLUMNS:
                scratch = renames.enter_context(atomic_path(folder / f"{name}.parquet"))
                getattr(self, name).to_parquet(scratch, index=False, compression="zstd")
            (folder / MANIFEST).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what `save` wrote."""
        path = Path(folder) / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} holds no finished run: it has no {MANIFEST}.")
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest.get("format_version") if isinstance(manifest, dict) else None
            if version != FORMAT_VERSION:
                raise InputError(
                    f"its format version is {version}, and this release of pape reads {FORMAT_VERSION}. "
                    "A later version needs a newer pape."
                )
            tables = {}
            for name in COLUMNS:
                path = path.with_name(f"{name}.parquet")
                tables[name] = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        return cls(**tables, manifest=manifest)

    def label(self, method: str) -> str:
        """The name under which a method is shown, which says so if it is ours or an oracle."""
        label = self.manifest["methods"][method].get("label") or method
        origin = self.origin(method)
        return (
            f"{label} ({origin})" if origin in ("ours", "oracle") and origin not in label.lower() else label
        )

    def origin(self, method: str) -> str:
        return self.manifest["methods"][method].get("origin", "user")

    def parent(self, method: str) -> str | None:
        """The method of this run that `method` varies: `pape` for `pape_isotonic`."""
        stems = [key for key in self.manifest["methods"] if method.startswith(f"{key}_")]
        mains = [key for key in stems if self.origin(key) != "variant"]
        return max(mains, key=len, default=None) if self.origin(method) in ("variant", "literature") else None

    @property
    def baseline(self) -> str | None:
        return self.manifest.get("baseline")

    @property
    def confidence(self) -> float:
        """The level of the methods' own intervals."""
        return self.manifest["protocol"].get("confidence") or 0.95

    @property
    def data_note(self) -> str:
        return self.manifest.get("data_note", "")


def _with_stored_types(name: str, table: pd.DataFrame) -> pd.DataFrame:
    types = COLUMNS[name]
    if table.empty:
        table = pd.DataFrame(columns=list(types))
    absent = [column for column in types if column not in table]
    if absent:
        raise InputError(f"The table {name} lacks the columns {', '.join(absent)}.")
    text = {column: table[column].astype(object).fillna("") for column in types if types[column] is str}
    return table.assign(**text).astype(types).reset_index(drop=True)
