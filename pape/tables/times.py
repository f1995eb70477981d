"""Reading a timestamp column without guessing between day and month."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from pape.errors import InputError
from pape.tables.table import Table
from pape.tables.values import point_at, read_text

ISO = "ISO8601"
EPOCH_UNITS = {"unix": "s", "unix_ms": "ms"}
_EPOCH_YEARS = (1971, 2200)  # Seconds taken for milliseconds, or the reverse, fall outside.
_ADVICE = "Give the format with --date-format (date_format=), such as '%d/%m/%Y', 'unix' or 'unix_ms'."


def find_date_format(table: Table, column: str) -> str:
    """The one format that reads the column. Reading stops as soon as the dates settle it."""
    formats: list[str] = []
    ambiguous = None
    for piece in table.pieces([column]):
        if types.is_datetime64_any_dtype(piece[column]):
            return ISO
        text = read_text(piece[column]).dropna().drop_duplicates()
        formats = formats or _possible_formats(text) or [ISO]  # If none fits, `read_times` says so.
        readings = pd.DataFrame({form: _parse(text, form) for form in formats})
        readings = readings.loc[:, readings.count() == readings.count().max()]
        formats = list(readings)
        if len(formats) == 1:
            break
        ambiguous = next(iter(text[readings.nunique(axis=1) > 1]), ambiguous)
    if len(formats) > 1 and ambiguous:
        raise InputError(
            f"The dates in column {column!r} of {table.name}, such as {ambiguous!r}, could be day first or "
            f"month first. Say which with --date-format (date_format=): {' or '.join(map(repr, formats))}."
        )
    return formats[0]


def read_times(column: pd.Series, date_format: str, table: Table) -> pd.Series:
    """Times without a zone: local ones from a typed column, and UTC from text with offsets."""
    times = column if types.is_datetime64_any_dtype(column) else _parse(read_text(column), date_format)
    if times.isna().any():
        expected = "a date" if date_format == ISO else f"a date like {date_format!r}"
        raise InputError(f"{point_at(column, times.isna().to_numpy(), table)}, not {expected}. {_ADVICE}")
    return times.dt.tz_localize(None).astype("datetime64[us]")


def holds_dates(column: pd.Series) -> bool:
    if types.is_datetime64_any_dtype(column):
        return True
    if types.is_numeric_dtype(column):
        return False
    sample = read_text(column.dropna().head(200)).dropna()
    has_three_parts = sample.str.match(r"\w+[-/. ]\w+,?[-/. ]\d\d")
    return bool(len(sample) and has_three_parts.all() and _possible_formats(sample))


def _possible_formats(text: pd.Series) -> list[str]:
    examples = text.iloc[np.linspace(0, len(text) - 1, min(len(text), 5), dtype=int)]
    if _parse(examples, ISO).notna().any():
        return [ISO]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a date contradicts `dayfirst`
        guesses = {
            guess_datetime_format(date, dayfirst=first) for date in examples for first in (True, False)
        }
    formats = {guess for guess in guesses if guess and not re.match("%Y.?%d", guess)}
    return sorted(formats | {form.replace("%B", "%b") for form in formats})  # "May" is short and long.


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    if date_format in EPOCH_UNITS:
        counts = pd.to_numeric(text, errors="coerce").astype(float)
        times = pd.to_datetime(counts, unit=EPOCH_UNITS[date_format], utc=True, errors="coerce")
        return times.where(times.dt.year.between(*_EPOCH_YEARS))
    try:
        return pd.to_datetime(text, format=date_format, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"Cannot use the date format {date_format!r}: {error}") from error
