"""Turning a column into numbers or levels, so that the same value is the same in any table."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from pape.base.names import fold, spelling
from pape.errors import InputError
from pape.tables.table import Table

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?")
_DECIMAL = re.compile(r"(?P<sign>-?)0*(?P<whole>0|[1-9]\d*)((?P<mark>[.,])(?P<fraction>\d+))?")


class Numbers(NamedTuple):
    values: np.ndarray
    unreadable: np.ndarray
    """True where the cell is neither a number nor missing. Its value is NaN."""


def parse_numbers(column: pd.Series, decimal_mark: str) -> Numbers:
    if types.is_datetime64_any_dtype(column):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_numeric_dtype(column):
        return Numbers(column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), dtype=bool))

    text = pa.array(column.astype("string[pyarrow]").fillna(""))
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    point, group = re.escape(decimal_mark), "[, ']" if decimal_mark == "." else "[. ']"
    digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({point}\d*)?|{point}\d+"
    is_number = pc.match_substring_regex(text, rf"^[+-]?(({digits})(e[+-]?\d+)?|inf|infinity)$")
    plain = pc.replace_substring_regex(pc.if_else(is_number, text, None), rf"^\+|{group}", "")
    values = pc.cast(pc.replace_substring(plain, decimal_mark, "."), pa.float64())
    readable = pc.or_(is_number, pc.is_in(text, pa.array(MISSING_WORDS)))
    return Numbers(values.to_numpy(zero_copy_only=False), ~readable.to_numpy(zero_copy_only=False))


def read_numbers(column: pd.Series, table: Table, advice: str) -> np.ndarray:
    values, unreadable = parse_numbers(column, table.decimal_mark)
    if unreadable.any():
        mark = "comma" if table.decimal_mark == "," else "point"
        raise InputError(
            f"{point_at(column, unreadable, table)}, which is not a number with a decimal {mark}. {advice}"
        )
    return values


def read_text(column: pd.Series) -> pd.Series:
    """Each value as the user wrote it, less outer spaces. Empty cells are missing."""
    return _map_values(column, lambda value: value.strip() if isinstance(value, str) else spelling(value))


def read_levels(column: pd.Series, decimal_mark: str) -> pd.Series:
    """Each value's level. Empty cells are missing."""
    return _map_values(column, lambda value: level(str(value), decimal_mark))


def level(text: str, decimal_mark: str) -> str:
    """One text for the ways to save a value: 7, 7.0 and " 07"; "Rome" and "ROME"; True and 1.

    Saved monitors hold these texts, so a change here needs a new version of their format.
    """
    text = fold(text)
    number = _DECIMAL.fullmatch(text)
    if number and number["mark"] in (None, ".", decimal_mark):
        fraction = number["fraction"] or ""
        return number["sign"] + number["whole"] + (f".{fraction}" if fraction.strip("0") else "")
    return {"true": "1", "false": "0"}.get(text, text)


def _map_values(column: pd.Series, spell: Callable[[object], str]) -> pd.Series:
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Column {column.name!r} holds lists or records, not single values.") from error
    words = pa.array([spell(value) or None for value in distinct.tolist()], pa.large_string())
    text = words.take(pa.array(codes, mask=codes < 0))
    return pd.Series(pd.arrays.ArrowStringArray(text), index=column.index, name=column.name)


def point_at(column: pd.Series, faulty: np.ndarray, table: Table) -> str:
    """The start of a message about the first faulty cell."""
    row = int(faulty.argmax())
    cell = column.iloc[row]
    content = "nothing" if pd.isna(cell) is True or cell == "" else repr(str(cell)[:60])
    return f"Column {column.name!r} of {table.name} has {content} in data row {column.index[row] + 1:,}"
