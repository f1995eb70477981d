"""Every drop of a serving model is told exactly once, on any calendar, with any delays, promotions and rollbacks."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from history_rows import SETTINGS, by_period, copy_of, week

from pape import History

MODELS = {"old": "old", "v2": "new"}
CALENDARS = {"every day": ("week", 7), "weekdays": ("week", 5), "stamped by month": ("month", 1)}


def rows_of(period, days, broken=(), count=120):
    """A sound model is right nine times in ten, and a broken one is wrong as often. Only labels tell them apart."""
    rng = np.random.default_rng(period.ordinal)
    label = rng.integers(2, size=count)
    guess = np.where(np.arange(count) % 10 == 0, 1 - label, label)
    scores = {column: 0.1 + 0.8 * (guess ^ (name in broken)) for name, column in MODELS.items()}
    at = period.start_time + pd.to_timedelta(np.arange(count) * days // count, "D")
    return pd.DataFrame({"key": [f"{period}-{n}" for n in range(count)], "at": at, "label": label, **scores})


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    reference = rows_of(pd.Period("2023-06-05", "W"), 5, count=1_000)
    settings = SETTINGS | {"score": "old", "features": [], "metrics": ["accuracy"], "method": "cbpe"}
    histories = {}
    for period in ("week", "month"):
        folder = tmp_path_factory.mktemp(period)
        histories[period] = History.init(
            folder, reference, period=period, limits={"accuracy": 0.6}, **settings
        )
        histories[period].add_model("v2", reference, score="new")
    return histories


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 18))])
def test_each_drop_is_told_by_the_first_update_that_could_know_it_and_by_no_other(empty, seed, tmp_path):
    rng = np.random.default_rng(seed)
    unit, days = list(CALENDARS.values())[seed % 3]
    history = copy_of(empty[unit], tmp_path / "h")
    periods = pd.period_range("2024-01-01", periods=10, freq=unit[0].upper())
    serving = np.array(list(MODELS))[np.cumsum([0, *(rng.random(9) < 0.35)]) % 2]
    has_rows = rng.random(10) > 0.15
    # A model that has not served yet is sound here. One that was replaced may break too.
    broken = [{name for name in set(serving[: n + 1]) if rng.random() < 0.5} for n in range(10)]
    labelled_at = np.maximum.accumulate(np.arange(10) + rng.choice([0, 0, 1, 6], 10))
    rows = {n: rows_of(periods[n], days, broken[n]) for n in np.flatnonzero(has_rows)}

    terms = np.cumsum([0, *(serving[1:] != serving[:-1])])
    runs = groupby(rows, lambda n: (terms[n], serving[n] in broken[n]))
    starts = [next(run) for (_, is_drop), run in runs if is_drop]
    expected = [(labelled_at[n], serving[n], str(periods[n]).partition("/")[0]) for n in starts]

    told = []
    for step in sorted({*range(10), *labelled_at}):
        if 0 < step < 10 and serving[step] != serving[step - 1]:
            history.promote(serving[step], periods[step].start_time)
        new = rows[step].drop(columns="label") if step in rows else None
        labels = [rows[n][["key", "label"]] for n in rows if labelled_at[n] == step]
        update = history.update(new, labels, as_of=(periods[0] + step + 1).start_time)
        told += [(step, alert.fields["model"], alert.fields["period"]) for alert in update.new_alerts]
    assert expected
    assert sorted(told) == sorted(expected)


@pytest.fixture(scope="module")
def two_metrics(tmp_path_factory):
    reference = rows_of(pd.Period("2023-06-05", "W"), 5, count=1_000)
    limits = {"precision": 0.7, "recall": 0.7}
    settings = SETTINGS | {"score": "old", "features": [], "metrics": list(limits), "method": "cbpe"}
    return History.init(tmp_path_factory.mktemp("two"), reference, period="week", limits=limits, **settings)


@pytest.mark.parametrize(
    ("precision", "recall", "pages"),
    [
        ("x...", ".xxx", ["precision", "recall", "", ""]),
        ("xx.x", "xx..", ["precision, recall", "", "", "precision"]),
        ("xxx.", ".xx.", ["precision", "", "", ""]),
        ("xx..", ".xxx", ["precision", "", "recall", ""]),
        ("xxxx", "..xx", ["precision", "", "recall", ""]),
    ],
)
def test_each_metrics_drop_is_told_but_one_breakage_pages_once(
    two_metrics, precision, recall, pages, tmp_path
):
    history = copy_of(two_metrics, tmp_path / "h")
    told = []
    for period, *marks in zip(
        pd.period_range("2024-01-01", periods=4, freq="W"), precision, recall, strict=True
    ):
        wrong_positives, missed = (100 if mark == "x" else 5 for mark in marks)
        counts = [100, wrong_positives, missed, 300 - wrong_positives - missed]
        rows = rows_of(period, 7, count=400)
        rows = rows.assign(old=np.repeat([0.9, 0.9, 0.1, 0.1], counts), label=np.repeat([1, 0, 1, 0], counts))
        told.append(" | ".join(alert.fields["metrics"] for alert in history.update(rows).new_alerts))
    assert told == pages


def test_a_challengers_drop_that_was_told_is_not_told_again_once_it_serves(empty, tmp_path):
    history = copy_of(empty["week"], tmp_path / "h")
    first, second = (
        rows_of(period, 7, {"v2"}) for period in pd.period_range("2024-01-01", periods=2, freq="W")
    )
    assert [alert.fields["model"] for alert in history.update(first).new_alerts] == ["v2"]
    history.promote("v2", "2024-01-08")
    assert history.update(second).new_alerts == []


def test_a_rollback_dated_in_the_past_tells_the_drop_that_it_uncovers(empty, tmp_path):
    history = copy_of(empty["week"], tmp_path / "h")
    history.promote("v2", "2024-01-01")
    assert history.update(rows_of(pd.Period("2024-01-01", "W"), 7, {"old"})).new_alerts == []
    history.promote("old", "2024-01-01")
    assert [len(history.update().new_alerts) for _ in range(2)] == [1, 0]


def test_a_week_of_weekdays_is_complete_once_the_as_of_time_has_passed_its_end(history):
    history.update(week(0, 700, concept=0)[:500])
    for as_of, is_over in [("2024-01-07 23:59", False), ("2024-01-08", True), ("2024-01-06", False)]:
        assert len(history.update(as_of=as_of).new_alerts) == is_over
        assert by_period(history, "filling") == [not is_over]
    assert history.update(as_of="2024-01-09").new_alerts == []
    assert (history.update().periods, by_period(history, "status")) == ([], ["alert"])


@pytest.mark.parametrize("timezone", ["Europe/Berlin", None])
def test_a_period_ends_on_the_rows_own_clock(timezone, tmp_path):
    """Berlin's clocks go forward on that week's Sunday."""
    zone = timezone or "Etc/GMT-2"
    reference, rows = (rows_of(pd.Period(day, "W"), 5) for day in ("2023-06-05", "2024-03-25"))
    reference["at"], rows["at"] = (table["at"].dt.tz_localize(zone) for table in (reference, rows))
    settings = SETTINGS | {"score": "old", "features": [], "method": "cbpe", "timezone": timezone}
    history = History.init(tmp_path / "h", reference, period="week", **settings)
    assert history.update(rows, as_of="2024-03-31T23:59+02:00").estimates["filling"].all()
    assert not history.update(as_of="2024-04-01T00:00+02:00").estimates["filling"].any()
