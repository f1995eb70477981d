"""Deciding which columns are features, and of which kind."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from pape.errors import InputError
from pape.tables.table import Table
from pape.tables.times import holds_dates
from pape.tables.values import parse_numbers, point_at, read_text

_ROW_NUMBER_NAME = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|key|row[\W_]?(n[or]|num|number)?)$)|[a-z]I[dD]$"
)
_DECORATED_NUMBER = r"\s*[$€£]?\s*[+-]?[\d.,]*\d\s*[$€£%]?\s*"


def reason_to_leave_out(column: pd.Series, table: Table) -> str | None:
    """Why a column would tell the tables apart without saying anything about the labels, if it would."""
    if _is_nested(column):
        return "lists or records"
    if _ROW_NUMBER_NAME.fullmatch(str(column.name)):
        return "row numbers"
    if holds_dates(column):
        return "dates"
    distinct_share = column.nunique() / len(column)
    if _ID_NAME.search(str(column.name)) and distinct_share > 0.2:
        return "ids"
    if distinct_share < 0.9:
        return None
    values, unreadable = parse_numbers(column, table.decimal_mark)
    if unreadable.mean() > 0.5:
        return None if _mostly_numbers(column) else "ids or free text"
    if distinct_share == 1 and (values == np.round(values)).all():
        steps = np.diff(values)
        if (steps > 0).all() or (steps < 0).all() or np.ptp(values) < 10 * len(values):
            return "row numbers"
    return None


def is_categorical(column: pd.Series, table: Table) -> bool:
    """Typed tables are taken at their word. In text files, a column of numbers is numeric."""
    if read_text(column).isna().all():
        return True  # An empty column has no kind, and levels can take whatever production brings.
    if not table.all_text:
        is_time = types.is_datetime64_any_dtype(column) or types.is_timedelta64_dtype(column)
        is_number = types.infer_dtype(column) in {"integer", "floating", "mixed-integer-float", "decimal"}
        return not (is_time or is_number)
    values, unreadable = parse_numbers(column, table.decimal_mark)
    if not unreadable.any():
        return False
    if not _mostly_numbers(column):
        return True
    numbers = values[~np.isnan(values)]
    is_code = (
        len(numbers) and (numbers == np.round(numbers)).all() and not _mostly_numbers(column[unreadable])
    )
    if is_code and unreadable.mean() > 0.01:  # Such as agent numbers beside "unknown".
        return True
    raise InputError(
        f"{point_at(column, unreadable, table)}, in a column of numbers. Write it as a plain number with the "
        f"scores' decimal mark ({table.decimal_mark!r}), empty the cell, or list the column in --categorical."
    )


def looks_like_predictions(column: pd.Series, scores: np.ndarray) -> bool:
    """Whether the column has two values, and a threshold on the scores gives them."""
    if _is_nested(column) or column.isna().any() or column.nunique() != 2:
        return False
    first = (column == column.iloc[0]).to_numpy(dtype=bool)
    return bool(scores[first].max() <= scores[~first].min() or scores[~first].max() <= scores[first].min())


def _is_nested(column: pd.Series) -> bool:
    return not all(map(types.is_scalar, column.dropna().head(100)))


def _mostly_numbers(column: pd.Series) -> bool:
    """Counts numbers in any style, so that a style we cannot read is reported and not taken for levels."""
    distinct = pd.Series(column.dropna().astype(str).unique())
    either_mark = ~(parse_numbers(distinct, ".").unreadable & parse_numbers(distinct, ",").unreadable)
    decorated = distinct.str.fullmatch(_DECORATED_NUMBER) & distinct.str.contains("[$€£%]")
    return bool((either_mark | decorated).mean() > 0.75)
