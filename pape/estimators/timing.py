"""When rows were scored, when their labels are due, and when those became known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pape.base.arrays import Bools, Floats, Ints
from pape.errors import InputError
from pape.problems import inputs
from pape.tables.times import parse_seconds

_SECONDS_PER_DAY = 86_400


class Timing(NamedTuple):
    """Numbers in one unit, which for dates is the day."""

    time: Floats
    due: Floats | None
    label_time: Floats
    """NaN where a row has no label, or has it from an audit."""

    def take(self, index: Ints | Bools) -> "Timing":
        return Timing(self.time[index], None if self.due is None else self.due[index], self.label_time[index])

    def with_silence(self, labels: Floats, unreported: float, as_of: float) -> tuple[Floats, "Timing"]:
        """A row whose due time has passed without a label gets the label `unreported`, as of that time."""
        assert self.due is not None
        is_silent = np.isnan(labels) & (self.due <= as_of)
        label_time = np.where(is_silent, self.due, self.label_time)
        return np.where(is_silent, unreported, labels), self._replace(label_time=label_time)


class TimeReader:
    """Reads the reference's times, and then holds production's to the same kind."""

    def __init__(self, time: Any, label_time: Any, due: Any, n_rows: int) -> None:
        self._takes_numbers = time is not None and _are_numbers(time)
        self._has_due = due is not None
        timing = self.of_chunk(time, due, n_rows)
        self.reference = self.with_labels(timing, np.arange(len(timing.time)), label_time)

    def of_chunk(self, time: Any, due: Any, n_rows: int) -> Timing:
        if time is None:
            raise InputError("Label times need each row's own time too. Pass time.")
        if self._has_due != (due is not None):
            raise InputError("Pass due for both the reference and production, or for neither.")
        times = self.read(time, "time", n_rows)
        due = None if due is None else self._not_before(self.read(due, "due", len(times)), times)
        if due is not None:
            inputs.refuse(
                due < times, "due", "before their row's time", "Check that the two are not swapped."
            )
        return Timing(times, due, np.full(len(times), np.nan))

    def with_labels(self, timing: Timing, rows: Ints, label_time: Any) -> Timing:
        times = self._not_before(
            self.read(label_time, "label_time", len(rows), optional=True), timing.time[rows]
        )
        remedy = "A label cannot be known before its row is scored. Check the columns and their time zones."
        inputs.refuse(times < timing.time[rows], "label_time", "before their row's time", remedy)
        merged = timing.label_time.copy()
        merged[rows] = times
        return timing._replace(label_time=merged)

    def _not_before(self, times: Floats, own: Floats) -> Floats:
        """A date alone, on its row's own day, means that row's time."""
        return times if self._takes_numbers else np.where(times == np.floor(own), own, times)

    def read(self, values: Any, name: str, count: int, optional: bool = False) -> Floats:
        """One value stands for `count` alike."""
        column = pd.Series([values] * count if pd.api.types.is_scalar(values) else values)
        if len(column) != count:
            raise InputError(f"{name} has {len(column):,} values for {count:,} rows. Pass one each.")
        if column.notna().any() and _are_numbers(column) != self._takes_numbers:
            kind = "numbers" if self._takes_numbers else "dates"
            raise InputError(f"{name} must be {kind}, as the reference's time is.")
        if self._takes_numbers or column.isna().all():
            times = pd.to_numeric(column.astype(object).where(column.notna(), np.nan)).to_numpy(float)
        else:
            seconds, unreadable = parse_seconds(column)
            inputs.refuse(unreadable, name, "not dates", "Pass datetimes, or text such as 2024-03-10.")
            times = seconds / _SECONDS_PER_DAY
        is_missing = np.isinf(times) if optional else ~np.isfinite(times)
        inputs.refuse(is_missing, name, "missing or infinite", "Fill them in.")
        return times


def _are_numbers(values: Any) -> bool:
    return pd.api.types.is_numeric_dtype(pd.Series(values).dropna().infer_objects())
