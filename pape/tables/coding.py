"""Turn users' tables into a checked matrix, with categories matched by value."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from pape.base.arrays import Bools, Floats
from pape.base.names import spelling
from pape.errors import InputError

_LARGEST = 1e30  # infinities become this, which every model accepts
_FEW_VALUES = 256
_TRUTH_VALUES = {"True": "1", "False": "0"}


def _as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """The table in pandas, and whether its columns came with names."""
    if table is None:
        raise InputError("X is None, but this method needs the features. Pass them, or use CBPE.")
    if sparse.issparse(table):
        raise InputError(
            "X is a sparse matrix. Pass the columns from before one-hot encoding, or X.toarray()."
        )
    if not isinstance(table, pd.DataFrame | pd.Series) and hasattr(table, "__arrow_c_stream__"):
        table = pa.table(table).to_pandas()
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must be a table in memory with a row for each score, not this {type(table).__name__}: {error}"
        ) from error
    if frame.shape[1] == 0:
        raise InputError("X has no columns. Pass at least one feature, or use CBPE.")
    named = isinstance(table, pd.DataFrame) or not isinstance(frame.columns, pd.RangeIndex)
    names = frame.columns.map(str)
    if names.has_duplicates:
        raise InputError(f"X has more than one column named {names[names.duplicated()][0]!r}. Rename one.")
    return frame.set_axis(names, axis=1), named


def _kind(column: pd.Series) -> str:
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if column.isna().all():
        return "category"
    if inferred in {"floating", "integer", "mixed-integer-float", "decimal"}:
        return "number"
    return "time" if inferred in {"datetime64", "datetime", "date"} else "category"


def _levels(column: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    """Each row's index into the spelled levels. None, for a missing value, is a level like any other."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    words = (None if pd.isna(value) else spelling(value) for value in distinct.tolist())
    return codes, [word and _TRUTH_VALUES.get(word, word) for word in words]


def _in_order(levels: set[str | None]) -> list[str | None]:
    return sorted(levels, key=lambda level: (-1, "") if level is None else (len(level), level))


def _numbers(column: pd.Series, kind: str) -> Floats:
    if kind == "time":
        times = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
        converted = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    else:
        converted = pd.to_numeric(column, errors="coerce")
    numbers = converted.to_numpy(dtype=float, na_value=np.nan)
    lost = np.isnan(numbers) & column.notna().to_numpy()
    if lost.any():
        raise InputError(
            f"Feature {column.name!r} holds a {kind} in the reference, but {column.iloc[lost.argmax()]!r} "
            f"at row {lost.argmax()} (counting from 0). Correct it, or list the feature as categorical."
        )
    return np.clip(numbers, -_LARGEST, _LARGEST)


def _steps(numbers: Floats) -> dict[float, float]:
    """The values of a column that has only a few fractions, keyed by their float32 rounding."""
    distinct = pd.unique(numbers[~np.isnan(numbers)])
    if len(distinct) > _FEW_VALUES or (distinct == distinct.round()).all():
        return {}
    steps = dict(zip(distinct.astype(np.float32).tolist(), distinct.tolist(), strict=True))
    return steps if len(steps) == len(distinct) else {}


def _snapped(numbers: Floats, steps: dict[float, float]) -> Floats:
    """A value stored with other precision, as 0.1 is in float32, is still the reference's value."""
    if not steps:
        return numbers
    known = pd.Series(numbers.astype(np.float32), dtype=float).map(steps).to_numpy()
    return np.where(np.isnan(known), numbers, known)


def _suggestion(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names)
    return f" The nearest names are {close}." if close else ""


@dataclass(frozen=True)
class FeatureCoding:
    """The reference's columns, and the code of each level of the categorical ones."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    levels: tuple[dict[str | None, int], ...]
    steps: tuple[dict[float, float], ...]
    named: bool

    @classmethod
    def learn(cls, table: Any, categorical: Sequence[str | int] | None = None) -> "FeatureCoding":
        frame, named = _as_frame(table)
        names = tuple(frame.columns)
        declared = set()
        for column in (
            [categorical] if isinstance(categorical, str) else [] if categorical is None else categorical
        ):
            if str(column) in names:
                declared.add(str(column))
            elif type(column) is int and 0 <= column < len(names):
                declared.add(names[column])
            else:
                raise InputError(
                    f"categorical lists {column!r}, which is not a column of X.{_suggestion(str(column), names)}"
                )
        kinds = tuple("category" if name in declared else _kind(frame[name]) for name in names)
        levels = tuple(
            {level: code for code, level in enumerate(_in_order(set(_levels(frame[name])[1])))}
            if kind == "category"
            else {}
            for name, kind in zip(names, kinds, strict=True)
        )
        steps = tuple(
            _steps(_numbers(frame[name], kind)) if kind == "number" else {}
            for name, kind in zip(names, kinds, strict=True)
        )
        return cls(names, kinds, levels, steps, named)

    @property
    def categorical(self) -> Bools:
        return np.array([kind == "category" for kind in self.kinds])

    def encode(self, table: Any) -> Floats:
        """A column-major matrix. Levels that the reference lacks get codes above all of its own."""
        frame = self._aligned(table)
        matrix = np.empty((len(frame), len(self.names)), order="F")
        for index, (name, kind, known) in enumerate(zip(self.names, self.kinds, self.levels, strict=True)):
            if kind == "category":
                codes, levels = _levels(frame[name])
                unseen = _in_order({level for level in levels if level not in known})
                extra = {level: len(known) + offset for offset, level in enumerate(unseen)}
                matrix[:, index] = np.array([known.get(level, extra.get(level)) for level in levels])[codes]
            else:
                matrix[:, index] = _snapped(_numbers(frame[name], kind), self.steps[index])
        return matrix

    def _aligned(self, table: Any) -> pd.DataFrame:
        frame, named = _as_frame(table)
        if not (named and self.named):
            if frame.shape[1] != len(self.names):
                raise InputError(
                    f"X has {frame.shape[1]} columns but the reference had {len(self.names)}. "
                    "Pass the same features in the same order, or name the columns in both."
                )
            return frame.set_axis(list(self.names), axis=1)
        missing = [name for name in self.names if name not in frame.columns]
        if missing:
            others = [name for name in frame.columns if name not in self.names]
            raise InputError(
                f"X lacks the features {missing}, which the reference has. "
                f"Add them, or fit without them.{_suggestion(missing[0], others)}"
            )
        return frame
