"""Cells that hold a list of numbers: a row of scores, or an embedding."""

import re
import statistics
from typing import Any

import numpy as np
import pandas as pd

from pape.base.arrays import Bools
from pape.errors import InputError
from pape.tables.table import Table
from pape.tables.values import MISSING_WORDS, describe_cell

_SAMPLE_CELLS = 100
_FEWEST_WRITTEN_NUMBERS = 3  # Text such as "[0.5, 1]" is more likely a range.


def list_in(cell: Any) -> Any:
    """A list or a record, else empty. As text, a list may be written by Python, JSON, NumPy or PostgreSQL."""
    if isinstance(cell, str) and (inside := re.fullmatch(r"(?s)\s*[\[{](.*)[\]}]\s*", cell)):
        return re.findall(r"[^\s,]+", re.sub(r"np\.float\d+\((.*?)\)", r"\1", inside[1]))
    return cell if isinstance(cell, list | tuple | np.ndarray | dict) and getattr(cell, "ndim", 1) > 0 else []


def embedding_width(column: pd.Series) -> int:
    """The usual length of a column's lists, if most of its first cells are lists of numbers. Otherwise 0."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return 0
    filled = (cell for cell in column.dropna() if not is_empty(cell))
    widths = [_width(cell) for cell, _ in zip(filled, range(_SAMPLE_CELLS), strict=False)]
    return statistics.mode(widths) if widths else 0


def parse_vectors(column: pd.Series, width: int) -> tuple[np.ndarray, Bools]:
    """A single-precision matrix, with NaN for an empty cell; and which cells are no `width` finite numbers."""
    vectors = np.full((len(column), width), np.nan, dtype=np.float32)
    is_missing = np.zeros(len(column), dtype=bool)
    with np.errstate(over="ignore"):
        for row, cell in enumerate(column):
            if len(numbers := list_in(cell)) != width:
                is_missing[row] = is_empty(cell)
                continue
            try:
                vectors[row] = numbers
            except (TypeError, ValueError):
                vectors[row] = np.nan
    return vectors, ~(is_missing | np.isfinite(vectors).all(axis=1))


def describe_fault(cell: Any, width: int) -> str:
    numbers = list_in(cell)
    if isinstance(cell, str) and "..." in numbers:
        return "a list that was cut short with '...' when it was written"
    if len(numbers) == width:
        return "a list with something other than finite numbers"
    return f"a list of {len(numbers):,}" if len(numbers) or not np.isscalar(cell) else "no list"


def read_embeddings(column: pd.Series, width: int, table: Table) -> pd.Series:
    """Packed."""
    vectors, faulty = parse_vectors(column, width)
    if faulty.any():
        fault = describe_fault(column.iloc[faulty.argmax()], width)
        raise InputError(
            f"{describe_cell(column, faulty, table)}: {fault}, where {width:,} numbers belong. "
            "Correct it, or empty the cell."
        )
    return pd.Series(pack_embeddings(vectors), column.index, dtype=object)


def pack_embeddings(vectors: np.ndarray) -> list[bytes]:
    """Each as the bytes of its numbers, which can be compared, hashed and stored as any other value is.

    An empty one has no bytes. As None, a batch of them would have no type.
    """
    return [b"" if np.isnan(vector[0]) else (vector + 0).astype("<f4").tobytes() for vector in vectors]


def unpack_embeddings(column: pd.Series) -> pd.Series:
    """The arrays that `pack_embeddings` packed. They share its memory."""
    cells = [np.frombuffer(cell, "<f4") if cell else None for cell in column]
    return pd.Series(cells, column.index, dtype=object, name=column.name)


def abbreviate_embeddings(column: pd.Series) -> pd.Series:
    """Packed ones as short text."""
    return unpack_embeddings(column).map(
        lambda vector: "[{:.6g}, ..., {:.6g}]".format(*vector[[0, -1]]), "ignore"
    )


def is_empty(cell: Any) -> bool:
    return cell.strip().lower() in MISSING_WORDS if isinstance(cell, str) else pd.isna(cell) is True


def _width(cell: Any) -> int:
    numbers = list_in(cell)
    if isinstance(cell, str):
        if len(numbers) < _FEWEST_WRITTEN_NUMBERS or "." not in cell:
            return 0
        numbers = numbers[:_FEWEST_WRITTEN_NUMBERS]
    elif isinstance(cell, dict) or any(isinstance(number, str) for number in numbers[:1]):
        return 0
    try:
        return len(list_in(cell)) if np.asarray(numbers, dtype=float).ndim == 1 else 0
    except (TypeError, ValueError):
        return 0
