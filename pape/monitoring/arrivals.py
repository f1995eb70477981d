"""Which of a chunk's labels are known by now, and which of those are a fair sample."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pape.base.arrays import Bools, Floats
from pape.base.names import truncated
from pape.errors import InputError
from pape.estimators.timing import Timing
from pape.metrics.rows import Labels
from pape.tables.label_times import DAY, days, not_before
from pape.tables.labels import NO_TIME
from pape.tables.times import microseconds
from pape.tracking.delays import Clock
from pape.tracking.detector import FEWEST_LABELS, only_one_class_arrived

AS_OF_UNUSED = (
    "--as-of (as_of=) says how old the labels are, but nothing here depends on that. "
    "Give --label-time, --due or --labels-mature-after too."
)


@dataclass(frozen=True)
class Arrivals:
    """The rules for a monitor's labels. Times are in microseconds."""

    maturity: int = 0
    unreported: float | None = None
    """The coded label of a mature row that has none."""
    clock: Clock | None = None
    """Of the reference's delays, if a classifier's labels have times."""

    def mature_at(self, rows: pd.DataFrame) -> np.ndarray:
        return microseconds(rows["due"]) if "due" in rows else microseconds(rows["instant"]) + self.maturity

    def as_of(self, rows: pd.DataFrame, now: int | None, is_audited: Bools) -> "Arrived":
        """`now` is None if no time tells of any label. An audit's labels count at once, whatever their time."""
        labels = rows["label"].to_numpy(float)
        if not (self.maturity or "due" in rows or "label_time" in rows):
            return Arrived(labels, labels, np.ones(len(rows), dtype=bool))
        now = NO_TIME + 1 if now is None else now
        mature_at = self.mature_at(rows)
        if "label_time" in rows:
            return self._with_times(rows, now, mature_at, is_audited)
        is_mature = mature_at <= now
        if self.unreported is not None:
            labels = np.where(np.isnan(labels) & is_mature, self.unreported, labels)
        counts = is_mature | is_audited
        will_change = ~counts & (~np.isnan(labels) | (self.unreported is not None))
        return Arrived(
            np.where(counts, labels, np.nan), labels, counts, None, _earliest(mature_at[will_change])
        )

    def _with_times(
        self, rows: pd.DataFrame, now: int, mature_at: np.ndarray, is_audited: Bools
    ) -> "Arrived":
        timing = timing_of(rows)
        labels = rows["label"].to_numpy(float)
        is_audited = is_audited & ~np.isnan(labels)
        has_come = timing.label_time <= now / DAY
        is_awaited = ~is_audited & (timing.label_time > now / DAY)
        labels = np.where(has_come | is_audited, labels, np.nan)
        timing = timing._replace(label_time=np.where(has_come & ~is_audited, timing.label_time, np.nan))
        if self.unreported is not None:
            labels, silent = timing._replace(due=mature_at / DAY).with_silence(
                labels, self.unreported, now / DAY
            )
            timing = timing._replace(label_time=silent.label_time)
        known = ~np.isnan(labels)
        is_complete = self.clock is None or self.clock.is_complete(timing, known, now / DAY)
        is_awaited |= ~known & (self.unreported is not None)
        if self.clock:
            is_awaited |= self.clock.is_waiting(timing, known, now / DAY)
        return Arrived(
            labels, labels, is_audited | is_complete, timing, now + 1 if is_awaited.any() else None
        )

    def of_reference(self, rows: pd.DataFrame) -> Timing | None:
        """A label that is never reported is known once its row is mature."""
        if "label_time" not in rows:
            return None
        timing = timing_of(rows)
        return timing._replace(
            label_time=np.where(np.isnan(timing.label_time), self.mature_at(rows) / DAY, timing.label_time)
        )


@dataclass(frozen=True)
class Arrived:
    labels: Floats
    """Those that count; NaN elsewhere."""
    held: Floats
    """Those, and the ones that wait for their rows to mature. All of them bound the estimates."""
    could_be_fair: Bools
    timing: Timing | None = None
    next_change: int | None = None
    """When the mere passing of time may next change any of this."""

    def fair(self, reference_labels: Labels, is_classifier: bool, is_audited: Bools) -> Bools:
        """The rows whose labels were not selected by their value."""
        fair = self.could_be_fair & ~np.isnan(self.labels)
        # Setting aside a handful only when they are alike would select on their value too.
        is_too_few = fair.sum() < min(FEWEST_LABELS, len(fair))
        is_one_sided = only_one_class_arrived(reference_labels, np.where(fair, self.labels, np.nan))
        is_biased = is_classifier and (is_too_few or is_one_sided)
        return fair & is_audited if is_biased else fair


def timing_of(rows: pd.DataFrame) -> Timing:
    """Of clean rows, in days."""
    label_times = not_before(rows["label_time"].where(rows["label"].notna()), rows["instant"], rows["time"])
    if (is_early := label_times < rows["instant"]).any():
        row = rows[is_early].iloc[0]
        which = f"the id {truncated(row['id'])!r}" if "id" in rows else "a row"
        raise InputError(
            f"The label of {which} was known at {row['label_time']} UTC, before its row's time, {row['instant']} UTC. "
            f"Such labels: {is_early.sum():,}. Check the column of label times, and its time zone."
        )
    return Timing(days(rows["instant"]), days(rows["due"]) if "due" in rows else None, days(label_times))


def row_clock(rows: pd.DataFrame) -> np.ndarray:
    """The times in clean rows that show how late it is: those of their labels or, if labels have none, their own."""
    return microseconds(
        rows["label_time"][rows["label"].notna()] if "label_time" in rows else rows["instant"]
    )


def latest_of(times: Iterable[int | None]) -> int | None:
    return max((int(time) for time in times if time is not None and time != NO_TIME), default=None)


def _earliest(times: np.ndarray) -> int | None:
    return int(times.min()) if len(times) else None
