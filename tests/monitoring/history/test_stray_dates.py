import pandas as pd
import pytest
from history_rows import DROP, by_period, labels_of, unlabelled, week, weeks

from pape import InputError
from pape.monitoring.checks import missing_periods
from pape.tracking.chunks import Chunking


def dated(rows, **days):
    """`row_3=100` moves that row by so many days."""
    rows = rows.copy()
    for name, count in days.items():
        rows.loc[int(name.removeprefix("row_")), "at"] += pd.Timedelta(days=count)
    return rows


@pytest.mark.parametrize("days", [{"row_3": 30}, {"row_3": 100, "row_9": 300}, {"row_3": 9_000}])
def test_a_row_far_ahead_is_refused_with_its_file_and_row(history, days, tmp_path):
    dated(week(0), **days).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(
        InputError, match=rf"long after all others: {len(days)}, such as data row 4 of .*new\.csv"
    ):
        history.update(tmp_path / "new.csv")
    assert history.update(week(0)).rows == 350
    with pytest.raises(InputError, match="long after"):
        history.update(week(20)[:1])


def test_a_feed_that_resumes_after_a_pause_is_no_stray(history):
    history.update(weeks(range(3)))
    assert [fault.code for fault in history.update(week(20)[:150]).faults] == ["missing_periods"]


def test_a_row_far_back_is_kept_and_named_once(history):
    rows = dated(week(0), row_3=-100)
    fault = history.update(rows).faults[0]
    assert (fault.code, fault.fields["row"], fault.fields["date"]) == ("stray_dates", 4, "2023-09-23")
    assert by_period(history, "rows") == [1, 349]
    assert not history.update(rows).faults
    assert fault in history._monitor.estimate(rows, period="week").summary.faults


def test_a_placeholder_date_s_missing_hours_are_counted_and_not_listed(monkeypatch):
    monkeypatch.delattr(pd, "period_range")
    starts = pd.Series(["0001-01-01", "2024-01-01"], dtype="datetime64[us]")
    (fault,) = missing_periods(starts, Chunking(period="hour"), pd.DataFrame())
    assert fault.fields["count"] == 738_885 * 24 - 1


def test_a_placeholder_date_is_refused_so_that_the_mended_file_counts_alone(history):
    with pytest.raises(InputError, match="long before all others: 1, such as data row 4"):
        history.update(dated(week(0), row_3=-19_000))
    assert not history.update(week(0)).faults
    assert by_period(history, "rows") == [350]


def test_a_whole_file_in_the_future_is_refused(history):
    history.update(week(0))
    with pytest.raises(InputError, match="long after all others: 350"):
        history.update(week(1).assign(at=pd.Timestamp.now().normalize() + pd.Timedelta(days=100)))


def test_a_whole_file_with_a_later_year_hides_no_alert(history):
    history.update(weeks([0, 53]))
    assert history.update(week(1, **DROP)).new_alerts


@pytest.mark.parametrize("mended_first", [False, True])
def test_a_whole_file_with_a_wrong_date_can_be_taken_back(history, mended_first):
    rows = week(1)
    history.update(unlabelled(week(0)))
    history.update(unlabelled(rows).assign(at=rows["at"] + pd.Timedelta(weeks=52)), labels_of(rows))
    if mended_first:
        history.update(unlabelled(rows))
    assert history.remove("2025-01-08") == 350
    update = history.update(unlabelled(rows))
    assert (by_period(history, "rows"), by_period(history, "labelled_rows")) == ([350, 350], [0, 350])
    assert not update.estimates.summary.warnings
    assert list(history.choose(1, "2024-01-01")) == ["key"]


def test_a_later_year_hides_no_alert_of_an_update_that_was_killed(history):
    history.update(weeks([0, 53]))
    with pytest.raises(ConnectionError), history.updating(week(1, **DROP)):
        raise ConnectionError
    assert history.update(week(1, **DROP)).new_alerts
