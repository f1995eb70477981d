"""Time as the rows and labels tell it. The wall clock plays no part, so the same data give the same history."""

import pandas as pd

from pape.monitoring.arrivals import latest_of
from pape.monitoring.history.store import Store
from pape.tracking.chunks import Chunking

_DAY = pd.Timedelta(days=1)


def move_clock(store: Store, as_of: int | None) -> None:
    """To `as_of`, or else to the latest time that the data show.

    An earlier `as_of` than the last, as from a rerun, goes back no further than the data. So a mistyped one can be
    taken back.
    """
    if store.setting("has_label_times"):
        shown = latest_of([store.newest_label_time(), store.setting("newest_own_label")])
    else:
        shown = store.now()
    given = store.setting("given_as_of")
    if as_of is not None:
        given = latest_of([as_of, min(given, shown) if given and shown else None])
    now = given if as_of is not None else latest_of([given, shown])
    before = store.as_of()
    if before is not None and (now is None or now < before):
        store.mark_all_stale()
    store.set(given_as_of=given, as_of=now)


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
