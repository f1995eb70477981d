import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pape.errors import InputError
from pape.tracking.chunks import Chunking, cut


def chunks_of(rows, chunking, piece_size=7_000):
    pieces = (rows[start : start + piece_size] for start in range(0, len(rows), piece_size))
    with cut(pieces, chunking) as (total, frames):
        chunks = list(frames)
    assert len(chunks) == total
    return chunks


@given(st.integers(1, 10**5), st.integers(1, 10**4))
def test_sizes_use_every_row_and_leave_no_small_remainder(rows, number):
    by_size, by_count = Chunking(size=number).sizes(rows), Chunking(count=number).sizes(rows)
    assert sum(by_size) == sum(by_count) == rows
    assert set(by_size[:-1]) <= {number}
    assert min(rows, number / 2) <= by_size[-1] < 1.5 * number
    assert len(by_count) == min(number, rows)
    assert max(by_count) - min(by_count) <= 1


def test_100_000_rows_in_9_chunks_keep_their_order():
    rows = pd.DataFrame({"score": np.random.default_rng(0).random(100_000)})
    chunks = chunks_of(rows, Chunking(count=9))
    assert [len(chunk) for chunk in chunks] == [11_112] + [11_111] * 8
    assert pd.concat(chunks)["score"].tolist() == rows["score"].tolist()


def test_periods_and_segments_gather_rows_that_come_in_any_order():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2023-12-01") + pd.to_timedelta(rng.integers(90, size=3_000), unit="D")
    rows = pd.DataFrame({"time": times, "segment": rng.choice(["b", "Z", "é", "10", "9"], 3_000)})
    expected = rows.groupby(["segment", rows["time"].dt.to_period("M")]).groups
    chunks = chunks_of(rows, Chunking(period="Month"), piece_size=700)
    assert [chunk["position"].tolist() for chunk in chunks] == [list(group) for group in expected.values()]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 0}, "at least 1"),
        ({"count": 2.5}, "whole number"),
        ({"size": 5, "count": 5}, "only one"),
        ({"period": "monthly"}, "Did you mean 'month'"),
        ({"size": 1}, "Too many chunks"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Chunking(**settings).sizes(10**9)
