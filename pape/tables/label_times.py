"""The columns of when a label became known, and of when it was due."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.errors import InputError
from pape.tables.table import Table
from pape.tables.times import find_date_format, microseconds, parse_seconds, read_times
from pape.tables.values import describe_cell

DAY = 86_400_000_000
"""In microseconds."""
_PLACEHOLDER_LEAD = pd.Timedelta(
    days=366
)  # A label time this far in the future stands for "not yet". Set by hand.


def days(instants: Any) -> Floats:
    """Since 1970; NaN where there is none."""
    return np.where(pd.isna(instants), np.nan, microseconds(instants) / DAY)


def find_time_formats(table: Table, columns: Iterable[str], date_format: str | None) -> dict[str, str]:
    return {name: date_format or find_date_format(table, name) for name in columns}


def read_label_times(column: pd.Series, date_format: str, table: Table, timezone: Any) -> pd.Series:
    """In UTC, and NaT where a cell is empty."""
    seconds, unreadable = parse_seconds(column, date_format)
    is_filled = ~np.isnan(seconds) | unreadable
    instants = pd.Series(pd.NaT, column.index, "datetime64[us]")
    if is_filled.any():
        instants[is_filled] = read_times(column[is_filled], date_format, table, timezone)["instant"]
    if (is_future := (instants > pd.Timestamp.now() + _PLACEHOLDER_LEAD).to_numpy()).any():
        raise InputError(
            f"{describe_cell(column, is_future, table)}, which is far in the future. "
            "Leave the time empty until the label is known."
        )
    return instants


def not_before(times: pd.Series, instants: pd.Series, clocks: pd.Series) -> pd.Series:
    """A date without an hour reads as midnight. On its row's own day, it means that row's time."""
    midnights = instants - (clocks - clocks.dt.normalize())
    return times.mask(times == midnights, instants)
