"""Sharing a change among the values of any column."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.base.names import fold, suggestion
from pape.errors import InputError
from pape.monitoring.explanation.account import Record
from pape.monitoring.explanation.binning import Binned, cut_column

_FEW_VALUES = 20


def cut_segments(name: str, reference: pd.DataFrame, period: pd.DataFrame, features: Sequence[str]) -> Binned:
    known = {fold(column): column for column in period} | {column: column for column in period}
    if (column := known.get(name, known.get(fold(name)))) is None:
        raise InputError(f"There is no column {name!r} to segment by. {suggestion(name, list(period))}")
    old, new, many = reference.get(column), period[column], period[column].nunique() > _FEW_VALUES
    if old is not None and old.isna().all():
        old = None
    if many and column not in features and new.dtype.kind == "O":
        with suppress(TypeError, ValueError):  # Columns that are not features may hold numbers as text.
            old, new = None if old is None else pd.to_numeric(old), pd.to_numeric(new)
    return cut_column(column, old, new, ranges=4 if many else 2 * _FEW_VALUES, levels=200)


def segment_parts(column: Binned, before: Floats, after: Floats, from_labels: Floats) -> Iterator[Record]:
    """What each segment's rows add to the metric now, less what they added in the reference."""
    count, size = len(column.labels), len(from_labels)
    old, new = np.split(column.codes, [column.split])
    revealed = np.bincount(new, from_labels, count)
    added = np.bincount(new, after, count) / size + revealed
    was = np.bincount(old, before[: len(old)], count) / max(1, len(old))
    for place in np.flatnonzero(sum(column.shares)).tolist():
        yield {
            "kind": "segment",
            "name": column.name,
            "level": column.labels[place],
            "contribution": added[place] - was[place],
            "from_labels": revealed[place] if from_labels.any() else np.nan,
            "description": f"{column.share(place)} of rows",
        }
