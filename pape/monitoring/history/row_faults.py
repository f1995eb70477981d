"""The faults of an update's new rows."""

import pandas as pd

from pape.base.names import quoted
from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.monitoring.checks import FEWEST_ROWS_TO_CHECK, REPEATED_IDS, IdTally, StrayDates, missing_periods
from pape.monitoring.chunk_labels import segment_of
from pape.monitoring.history.models import Model, Models
from pape.monitoring.history.store import Store

_PLACEHOLDER_AGE = pd.Timedelta(days=366)  # before the reference begins. Set by hand.
_REPLACED_ROWS = NoticeKind(
    REPEATED_IDS.code,
    "Ids that came again with the same time: {count:,}, such as {example!r}. Only the last of each counts.",
)
_IGNORED = NoticeKind(
    "replaced_values_ignored",
    "Values that later ones have replaced were ignored in {files}, since a file of that name was read before. "
    "To restore them, send them in a file with a new name.",
)


class RowFaults:
    """Make it before any of the rows is stored."""

    def __init__(self, models: Models) -> None:
        self._store = models.store
        self._reference = models[0].monitor.reference_.rows
        self._before = _period_sizes(models.store).index
        self._strays: dict[Notice, None] = {}
        self._broken_features: dict[str, Notice] = {}
        self._small_parts: dict[tuple[str, str], pd.DataFrame] = {}
        self.repeated = IdTally(REPEATED_IDS)
        self.replaced = IdTally(_REPLACED_ROWS)
        self.ignored: dict[str, None] = {}

    def check_dates(self, strays: StrayDates) -> None:
        """A row ahead would pass for the present, and one far back is a placeholder. So those are refused."""
        earliest = self._reference.get("time", pd.Series([pd.NaT])).min() - _PLACEHOLDER_AGE
        for fault in strays.faults(_period_sizes(self._store)):
            advice = f"{fault} Nothing was added. Correct their times, or remove them."
            if fault.fields["side"] == "after":
                raise InputError(f"{advice} If they are right, send them with the rows that follow them.")
            if pd.Timestamp(fault.fields["date"]) < earliest:
                raise InputError(advice)
            self._strays[fault] = None  # Each model's reading finds it again.

    def check_features(self, model: Model, chunk: int, rows: pd.DataFrame) -> None:
        """By the latest rows alone, so that one broken day shows in a week of good ones. Small segments are pooled."""
        if len(rows) < FEWEST_ROWS_TO_CHECK:
            rows = model.scored_rows(chunk).tail(FEWEST_ROWS_TO_CHECK)
        if (segment := segment_of(rows)) and len(rows) < FEWEST_ROWS_TO_CHECK:
            period = model.name, rows["period"].iloc[0]
            rows = pd.concat([self._small_parts.pop(period, rows[:0]), rows])
            segment = ""  # No segment has this name, so the rows are held to no segment's values.
            if len(rows) < FEWEST_ROWS_TO_CHECK:
                self._small_parts[period] = rows
        for fault in model.reference.broken_features(rows, segment):
            self._broken_features[fault.fields["feature"]] = fault

    def notices(self) -> list[Notice]:
        repeated = [] if self._store.feed.ids_recur else self.repeated.notices()
        dates = [*self._strays, *self._new_gaps()]
        ignored = [_IGNORED(files=quoted(self.ignored))] if self.ignored else []
        return [*self._broken_features.values(), *dates, *repeated, *self.replaced.notices(), *ignored]

    def _new_gaps(self) -> list[Notice]:
        """Missing periods beyond either end of those that were there before."""
        before, after = self._before, _period_sizes(self._store).index
        if len(after) == len(before):
            return []
        stored = pd.DataFrame({"time": after, "instant": after})
        times = pd.concat([stored, self._reference.filter(["time", "instant"])]).dropna()
        ends = [after[after <= before[0]], after[after >= before[-1]]] if len(before) else [after]
        chunking = self._store.chunking
        return [gap for end in ends if len(end) > 1 for gap in missing_periods(end, chunking, times)]


def _period_sizes(store: Store) -> pd.Series:
    """The rows of each period, by its start."""
    sizes = dict(store.run("SELECT period, sum(size) FROM chunks WHERE size GROUP BY period ORDER BY period"))
    return pd.Series(list(sizes.values()), pd.DatetimeIndex(list(sizes), dtype="datetime64[us]"), dtype=int)
