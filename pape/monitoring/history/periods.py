"""Finding the stored chunks of the periods that a user names."""

import re
from collections.abc import Sequence

import pandas as pd

from pape.errors import InputError
from pape.monitoring.history.store import StoredChunk
from pape.tables.times import find_timezone, microseconds
from pape.tracking.chunks import Chunking


def find_chunks(
    chunks: list[StoredChunk], chunking: Chunking, periods: Sequence[object]
) -> list[StoredChunk]:
    """A period is named as reports name it, by a date inside it, or by a longer span that it begins in."""
    found = set()
    for period in map(str, periods):
        named = [chunk for chunk in chunks if chunk.name == period] or _by_date(chunks, chunking, period)
        if not named:
            raise InputError(
                f"The history has no period {period!r}. Its periods run from {chunks[0].name} to {chunks[-1].name}. "
                "Write dates year first, as in 2017-01 or 2017-01-09."
            )
        found.update(named)
    return [chunk for chunk in chunks if chunk in found]


def period_start(chunking: Chunking, date: object, timezone: str | None) -> int:
    """Of the period that holds a date, as the store has it. A date without a zone is in the history's own."""
    text = re.sub(r"/\d{4}-\d\d-\d\d$", "", str(date).strip())  # A week is named by its first and last days.
    zone = find_timezone(timezone) if timezone else None
    try:
        time = pd.Timestamp(text if re.match(r"\d{4}", text) else "not a date")
    except ValueError:
        raise InputError(f"{date!r} is no date. Write it year first, as in 2017-01-09.") from None
    if time.tz is None:
        time = time.tz_localize(zone or "UTC", ambiguous=True, nonexistent="shift_forward")
    local = time.tz_convert(zone) if zone else time
    clocks = pd.DataFrame({"time": [local.tz_localize(None)], "instant": [time.tz_convert(None)]})
    return int(microseconds(chunking.starts(clocks))[0])


def _by_date(chunks: list[StoredChunk], chunking: Chunking, text: str) -> list[StoredChunk]:
    try:
        span = pd.Period(text if text[:4].isdigit() else "")
        containing = pd.Period(span.start_time, chunking.frequency)
    except (ValueError, AttributeError):
        return []
    if containing.end_time >= span.end_time:
        return [chunk for chunk in chunks if chunk.name.startswith(str(containing))]
    start, end = microseconds([span.start_time, span.end_time.floor("us")])
    by_name = [chunk for chunk in chunks if chunk.name.startswith(str(span))]
    return by_name or [chunk for chunk in chunks if start <= chunk.period <= end]
