"""Time as the rows tell it. The wall clock plays no part, so the same rows always give the same history."""

import re
from datetime import timedelta

import pandas as pd

from pape.errors import InputError
from pape.tracking.chunks import Chunking

_DAY = pd.Timedelta(days=1)
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


def read_duration(duration: str | timedelta) -> int:
    """In microseconds.

    >>> read_duration("2 weeks") == read_duration("14d")
    True
    """
    if not isinstance(duration, timedelta):
        found = re.fullmatch(
            r"(\d{1,5}(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?)", str(duration).strip().lower()
        )
        if not found:
            raise InputError(
                f"Give the labels' maturity as hours, days or weeks, such as 30d, not {duration!r}."
            )
        duration = timedelta(**{_UNITS[found[2][0]]: float(found[1])})
    if duration < timedelta(0):
        raise InputError(f"The labels' maturity cannot be negative: {duration}.")
    return duration // timedelta(microseconds=1)


def reaches_its_end(times: pd.Series, chunking: Chunking) -> bool:
    """Whether the rest of a period is no longer than the pauses between its rows so far, up to a day.

    >>> days, week = pd.Series(pd.date_range("2024-01-01", "2024-01-07")), Chunking(period="week")
    >>> reaches_its_end(days, week), reaches_its_end(days[:6], week)
    (True, False)
    """
    times = times.drop_duplicates().sort_values()
    rest = pd.Period(times.iloc[-1], chunking.frequency).end_time - times.iloc[-1]
    only_dates = (times == times.dt.normalize()).all()
    return bool(rest < (_DAY if only_dates else min(1.5 * times.diff().max(), _DAY)))
