"""Faults of ids, labels and dates, which a scheduler may want to fail on. `Monitor` and `History` share them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pape.base.names import truncated
from pape.base.notices import Notice, NoticeKind
from pape.monitoring.feature_checks import BROKEN_FEATURE_CODES
from pape.tables.ids import read_ids
from pape.tables.labels import NO_TIME
from pape.tables.ordering import sort_on_disk
from pape.tables.table import Table
from pape.tracking.chunks import Chunking
from pape.tracking.limits import FEWEST_ROWS

MISSING_PERIODS = NoticeKind("missing_periods", "Periods without any row: {count:,}. The first is {example}.")
REPEATED_IDS = NoticeKind("repeated_ids", "Ids that more than one row has: {count:,}, such as {example!r}.")
_UNMATCHED_LABELS = NoticeKind(
    "unmatched_labels", "Labels whose id matches no row, and so are not used: {count:,}, such as {example!r}."
)
_MISTIMED_LABELS = NoticeKind(
    "unmatched_labels",
    "Labels whose id has no row at their time, and so are not used: {count:,}, such as {example!r}.",
)
_AMBIGUOUS_LABELS = NoticeKind(
    "ambiguous_labels",
    "Labels whose id has rows at several times, and so are not used: {count:,}, such as {example!r}. "
    "Give each the time of its row, in the timestamp's column.",
)
_STRAY_DATES = NoticeKind(
    "stray_dates",
    "Rows dated long {side} all others: {count:,}, such as data row {row:,} of {file}, on {date}.",
)
UNSCORED_ROWS = NoticeKind(
    "unscored_rows",
    "Rows that lack the scores of {model!r}, which serves then: {count:,}. Send them with its scores, or promote the "
    "model that did serve.",
)
DATA_FAULTS = BROKEN_FEATURE_CODES | {
    kind.code
    for kind in (
        MISSING_PERIODS,
        REPEATED_IDS,
        _UNMATCHED_LABELS,
        _AMBIGUOUS_LABELS,
        _STRAY_DATES,
        UNSCORED_ROWS,
    )
}
NEW_CLASSES = NoticeKind(
    "new_classes", "Some labels have no column of scores, so they count as the model's errors: {classes}."
)

# All set by hand.
_DAYS_TO_KNOW_THE_WEEK = 14
_FEWEST_RECURRING = 20
_RECURRING_SHARE = 0.01
_STRAY_SHARE = 0.05
_SHORTEST_STRAY_GAP, _YEAR = 7, 366  # in days, since centuries overflow a Timedelta
_DAY = 86_400

_CYCLES = {"h": (168, ("hour", "day_of_week")), "D": (7, ("day_of_week",))}
"""The periods in a week, and the fields by which some of them may never have rows."""


@dataclass
class IdTally:
    """Counts the ids that have one fault."""

    kind: NoticeKind
    count: int = 0
    example: str = ""

    def add(self, ids: pd.Series) -> None:
        self.count += ids.nunique()
        self.example = self.example or next(iter(ids), "")

    def notices(self) -> list[Notice]:
        return [self.kind(count=self.count, example=truncated(self.example))] if self.count else []


def ids_recur_by_design(recurring_rows: int, rows: int) -> bool:
    """Ids that are scored again and again, as customers are, are no fault. A few among unique ones are."""
    return recurring_rows >= max(_FEWEST_RECURRING, _RECURRING_SHARE * rows)


def repeated_ids(table: Table, column: str, has_times: bool) -> list[Notice] | None:
    """None if they recur by design."""
    batches = (
        pa.table({"id": read_ids(batch[column], table), "position": batch.index})
        for batch in table.batches([column])
    )
    tally = IdTally(REPEATED_IDS)
    last = np.full(2, None)
    rows = repeats = 0
    with sort_on_disk(batches, ["id", "position"]) as in_order:
        for batch in in_order:
            ids = np.concatenate([last, batch["id"].to_numpy()])
            is_repeat = ids[2:] == ids[1:-1]
            tally.add(pd.Series(ids[2:][is_repeat & (ids[2:] != ids[:-2])]))
            rows += len(batch)
            repeats += int(is_repeat.sum())
            last = ids[-2:]
    return None if has_times and ids_recur_by_design(repeats, rows) else tally.notices()


def unused_labels(labels: pd.DataFrame) -> list[Notice]:
    """`labels` have no row. Each has its `time`, and the `first` instant of its id's rows."""
    has_rows = labels["first"] != NO_TIME
    has_time = labels["time"] != NO_TIME
    kinds = {
        _UNMATCHED_LABELS: ~has_rows,
        _MISTIMED_LABELS: has_rows & has_time,
        _AMBIGUOUS_LABELS: has_rows & ~has_time,
    }
    return [
        kind(count=int(which.sum()), example=truncated(labels["id"][which].iloc[0]))
        for kind, which in kinds.items()
        if which.any()
    ]


def missing_periods(starts: pd.Series, chunking: Chunking, reference: pd.DataFrame) -> list[Notice]:
    """Gaps between the periods that begin at `starts`, but for weekdays and hours that never have rows.

    They are counted and never listed, since a placeholder date leaves millions.
    """
    length, fields = _CYCLES.get(str(chunking.frequency), (1, ()))
    cycle = pd.PeriodIndex.from_ordinals(np.arange(length), freq=chunking.frequency)
    seen = pd.concat([pd.Series(starts), *([chunking.starts(reference)] if "time" in reference else [])])
    expected = np.ones(length, dtype=bool)
    for field in fields if seen.dt.normalize().nunique() >= _DAYS_TO_KNOW_THE_WEEK else ():
        expected &= getattr(cycle, field).isin(getattr(seen.dt, field))

    present = np.unique(pd.PeriodIndex(starts, freq=chunking.frequency).asi8)
    expected_so_far = present // length * expected.sum() + expected.cumsum()[present % length]
    gaps = np.diff(expected_so_far) - 1
    if not gaps.any():
        return []
    following = present[np.argmax(gaps > 0)] + 1 + np.arange(length)
    first = pd.Period(ordinal=following[expected[following % length]][0], freq=chunking.frequency)
    return [MISSING_PERIODS(count=int(gaps.sum()), example=str(first))]


class StrayDates:
    """Finds a few rows that are dated far from all others, as by a typing error or a placeholder."""

    def __init__(self, table: Table, chunking: Chunking) -> None:
        self._table = table
        self._chunking = chunking
        self._periods: list[pd.DataFrame] = []

    def watch(self, batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            rows = pd.DataFrame({"position": batch.index, "time": batch["time"]}).groupby(
                self._chunking.starts(batch)
            )
            self._periods.append(rows.first().assign(rows=rows.size()))
            yield batch

    def faults(self, stored: pd.Series | None = None) -> list[Notice]:
        """`stored` counts the rows that came before these, by the start of their period."""
        new = (
            pd.concat(self._periods)
            .groupby(level=0)
            .agg({"position": "first", "time": "first", "rows": "sum"})
        )
        counts = new["rows"] if stored is None else new["rows"].combine(stored, max, fill_value=0)
        faults = []
        for side, outwards in [("before", counts[::-1]), ("after", counts)]:
            known = () if stored is None else stored.index
            if len(strays := new.loc[self._beyond_a_gap(outwards).difference(known)]):
                file, row = self._table.locate(int(strays["position"].iloc[0]))
                date = strays["time"].iloc[0].date().isoformat()
                faults.append(
                    _STRAY_DATES(side=side, count=int(strays["rows"].sum()), file=file, row=row, date=date)
                )
        return faults

    def _beyond_a_gap(self, counts: pd.Series) -> pd.Index:
        """The last periods, if they are few rows after a pause that the others give no reason to expect."""
        gaps = pd.Series(counts.index).diff().abs().dt.total_seconds().to_numpy() / _DAY
        beyond = counts[::-1].cumsum()[::-1].to_numpy()
        is_few = (beyond < FEWEST_ROWS) & (beyond <= _STRAY_SHARE * counts.sum())
        period = pd.Period(counts.index[0], self._chunking.frequency)
        length = (period.end_time.floor("s") - period.start_time).total_seconds() / _DAY
        usual = max([length, *gaps[1:][~is_few[1:]]])
        is_thin = counts.to_numpy() < counts[~is_few].median() / 2
        is_stray = is_few & (gaps > max(_SHORTEST_STRAY_GAP, 2.5 * usual)) & (is_thin | (gaps > _YEAR))
        is_stray |= (gaps > 10 * _YEAR) & (beyond < counts.sum() / 2)
        if counts.index.is_monotonic_increasing:  # However many they are, as in a file with the wrong year.
            is_future = counts.index > pd.Timestamp.now() + pd.Timedelta(days=_SHORTEST_STRAY_GAP)
            is_stray |= is_future & (gaps > max(4 * _SHORTEST_STRAY_GAP, 2.5 * length))
        return counts.index[np.maximum.accumulate(is_stray)]
