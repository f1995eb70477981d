"""What a column holds, judged from its values."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from pape.errors import InputError
from pape.tables.lists import embedding_width
from pape.tables.table import Table
from pape.tables.times import holds_dates
from pape.tables.values import NUMBER_TYPES, describe_cell, parse_numbers, read_text

FREE_TEXT, EMBEDDINGS = "ids or free text", "lists of numbers"

_ROW_NUMBER_NAME = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|key|row[\W_]?(n[or]|num|number)?)$)|[a-z]I[dD]$"
)
_MAX_DECIMAL_CODES = 50
_FORMATTED_NUMBER = r"[(+-]?[$€£¥₹]?\s*[+-]?[\d.,]*\d\s*[$€£¥₹%]?[)-]?"


def reason_to_leave_out(column: pd.Series, table: Table) -> str | None:
    """Why a column would tell the tables apart without saying anything about the labels, if it would."""
    if _holds(column, bytes, bytearray, memoryview):
        return "bytes"
    if embedding_width(column):
        return EMBEDDINGS
    if is_nested(column):
        return "lists or records"
    if column.name in table.location_columns:
        return "a folder's name or an index"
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
        return None if _mostly_numbers(column) else FREE_TEXT
    if distinct_share == 1 and (values == np.round(values)).all():
        steps = np.diff(values)
        if (steps > 0).all() or (steps < 0).all() or np.ptp(values) < 10 * (column.index[-1] + 1):
            return "row numbers"
    return None


def is_categorical(column: pd.Series, table: Table) -> bool:
    """In text files, a column of numbers is numeric. Typed text is categorical, short of many decimals."""
    if column.isna().all():
        return True  # An empty column has no kind, and levels can take whatever production brings.
    kind = types.infer_dtype(column)
    if kind in NUMBER_TYPES or kind.startswith("timedelta"):
        return False
    if read_text(column).isna().all():
        return True
    values, unreadable = parse_numbers(column, table.decimal_mark)
    if not table.all_text and not kind.startswith("mixed"):
        are_measurements = (
            not unreadable.any() and len(np.unique(values[values > np.floor(values)])) > _MAX_DECIMAL_CODES
        )
        return not (kind == "string" and are_measurements)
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
        f"{describe_cell(column, unreadable, table)}, in a column of numbers. Write it as a plain number with the "
        f"scores' decimal mark ({table.decimal_mark!r}), empty the cell, or list the column in --categorical."
    )


def looks_like_predictions(column: pd.Series, scores: np.ndarray) -> bool:
    """Whether the column has two values, and a threshold on the scores gives them."""
    if is_nested(column) or column.isna().any() or column.nunique() != 2:
        return False
    first = (column == column.iloc[0]).to_numpy(dtype=bool)
    return bool(scores[first].max() <= scores[~first].min() or scores[~first].max() <= scores[first].min())


def is_nested(column: pd.Series) -> bool:
    return _holds(column, list, tuple, dict, set, np.ndarray, bytearray)


def _holds(column: pd.Series, *kinds: type) -> bool:
    return types.is_object_dtype(column) and any(issubclass(kind, kinds) for kind in set(map(type, column)))


def _mostly_numbers(column: pd.Series) -> bool:
    """Counts numbers in any style, so that a style we cannot read is reported and not taken for levels."""
    distinct = read_text(column).dropna().drop_duplicates()
    either_mark = ~(parse_numbers(distinct, ".").unreadable & parse_numbers(distinct, ",").unreadable)
    formatted = distinct.str.fullmatch(_FORMATTED_NUMBER) & distinct.str.contains("[$€£¥₹%(]|-$")
    return bool((either_mark | formatted).mean() > 0.75)
