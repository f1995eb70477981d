"""Labels that come at times of their own, in a history and in a single run."""

import numpy as np
import pandas as pd
import pytest
from history_rows import MONDAY, SETTINGS, by_period, copy_of, week, weeks
from pandas.testing import assert_frame_equal

from pape import History, InputError, Monitor
from pape.cli import main
from pape.monitoring.history.store import Store

TIMES = {"label_time": "known_at", "due": "due_at"}
FIGURES = ["estimate", "lower", "upper", "realized", "labelled_rows", "status"]


def timed(rows):
    """A positive comes on any day until it is due, and a negative on that day."""
    rng = np.random.default_rng(len(rows))
    horizons = rng.integers(0, 21, len(rows))
    delays = np.where(rows["label"] == 1, rng.integers(0, horizons + 1), horizons)
    return rows.assign(
        **{
            name: rows["at"] + pd.to_timedelta(days, "D")
            for name, days in [("due_at", horizons), ("known_at", delays)]
        }
    )


REFERENCE, ROWS = timed(weeks(range(-10, 0))), timed(weeks(range(6)))


def sunday(number):
    return MONDAY + pd.Timedelta(days=7 * number + 6)


def scored(rows):
    return rows.drop(columns=["label", "known_at"])


def known_by(time, rows=ROWS):
    return rows.loc[rows["known_at"] <= time, ["key", "label", "known_at"]]


def start(folder, reference=REFERENCE, **settings):
    return History.init(folder, reference, period="week", metrics=["accuracy"], **SETTINGS | TIMES | settings)


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return start(tmp_path_factory.mktemp("times") / "h")


@pytest.fixture
def history(empty, tmp_path):
    return copy_of(empty, tmp_path / "h")


def assert_same(found, expected):
    assert_frame_equal(pd.DataFrame(found[FIGURES]), pd.DataFrame(expected[FIGURES]))


def test_week_by_week_or_all_at_once_it_is_a_single_run_as_of_that_day(history, empty, tmp_path):
    for number in range(6):
        history.update(
            scored(ROWS[ROWS["at"] <= sunday(number)]), known_by(sunday(number)), as_of=sunday(number)
        )
    at_once = copy_of(empty, tmp_path / "at_once").update(ROWS, as_of=str(sunday(5).date())).estimates
    single = history._monitor.estimate(scored(ROWS), labels=known_by(sunday(5)), period="week")
    assert_same(history.report(), single)
    assert_same(at_once, single)
    assert single["realized"].notna().tolist() == [True] * 3 + [False] * 3
    assert (single["upper"] - single["lower"])[2:].is_monotonic_increasing
    assert set(single["status"]) == {"ok"}


def test_time_alone_revises_and_a_mistyped_time_can_be_taken_back(history):
    first = history.update(scored(ROWS), known_by(sunday(5)), as_of=sunday(5)).estimates
    assert history.update(as_of=sunday(5) + pd.Timedelta(days=1)).periods
    assert (
        "No label has come since 2024-02-11"
        in history.update(as_of="2042-02-11").estimates.summary.warnings[0]
    )
    assert_same(history.update(as_of=sunday(5)).estimates, first)
    assert history.update(as_of=sunday(2)).periods == []  # an old command, run again


def test_an_update_reads_the_immature_periods_and_the_smoothing_lag_alone(history, monkeypatch):
    rows = timed(weeks(range(20), count=140))
    history.update(scored(rows[:-140]), known_by(sunday(18), rows))
    read, read_rows = set(), Store.read_rows
    monkeypatch.setattr(
        Store, "read_rows", lambda self, chunk, *rest: read.add(chunk) or read_rows(self, chunk, *rest)
    )
    history.update(scored(rows[-140:]), known_by(sunday(19), rows))
    assert len(read) == 4 + 8


@pytest.mark.parametrize("label_time", ["known_at", None])
def test_silence_means_the_named_label_once_a_row_is_mature(label_time, tmp_path):
    reference = REFERENCE.drop(columns="due_at").assign(
        known_at=REFERENCE["known_at"].where(REFERENCE["label"] == 1)
    )
    settings = {"label_time": label_time, "due": None, "labels_mature_after": "20d", "unreported_label": "0"}
    history = start(tmp_path / "h", reference, **settings)
    history.update(scored(ROWS), known_by(sunday(5)).query("label == 1"), as_of=sunday(5))
    table = History(history.path).report()
    truth = ((ROWS["score"] > 0.5) == ROWS["label"]).groupby(ROWS.index // 350).mean()
    assert table["realized"][:3].tolist() == pytest.approx(truth[:3].tolist())
    assert (table["estimate"] - truth).abs().max() < 0.05 and set(table["status"]) == {"ok"}
    with pytest.raises(InputError, match="fixed at init"):
        history.update(labels_mature_after="5d")


def test_an_audit_needs_no_times_and_counts_at_once(history):
    before = history.update(scored(ROWS), known_by(sunday(5))).estimates.iloc[-1]
    chosen = history.choose(120, among=ROWS["key"][ROWS["city"] != "Rome"])
    audit = chosen.merge(ROWS)
    assert len(audit) == 120 and "Rome" not in set(audit["city"]) and (audit["known_at"] > sunday(5)).all()
    after = history.update(labels=audit[["key", "label"]]).estimates.iloc[-1]
    assert after.labelled_rows == before.labelled_rows + 120
    assert after.realized == pytest.approx(np.mean((audit["score"] > 0.5) == audit["label"]))
    assert after.upper - after.lower < 0.85 * (before.upper - before.lower)


def test_a_label_free_method_takes_no_early_labels_for_a_sample():
    fitted = Monitor(**SETTINGS, **TIMES, method="cbpe", metrics=["f1"]).fit(REFERENCE)
    table = fitted.estimate(ROWS, period="week", as_of=sunday(5))
    assert (
        table["realized"].notna().tolist()
        == table["outside_interval"].notna().tolist()
        == [True] * 3 + [False] * 3
    )


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (scored(ROWS), known_by(sunday(0)).assign(known_at=sunday(-1)), "id 'w0-0.*before its row's time"),
        (ROWS.assign(known_at=ROWS["at"] - pd.Timedelta(days=1)), None, "known_at.*before its row's time"),
        (scored(ROWS).assign(due_at=sunday(-1)), None, "due_at.*before its row's time"),
        (scored(ROWS).drop(columns="due_at"), None, "no column 'due_at'"),
        (scored(ROWS), ROWS[["key", "label"]], "without a time in 'known_at'"),
        (ROWS.drop(columns="known_at"), None, "without a time in 'known_at'"),
        (scored(ROWS), known_by(sunday(0)).assign(known_at="9999-12-31"), "far in the future"),
    ],
)
def test_a_bad_time_is_refused_and_nothing_is_kept(history, rows, labels, message):
    with pytest.raises(InputError, match=message):
        history.update(rows, labels)
    assert history.update(scored(ROWS)).rows == len(ROWS)


@pytest.mark.parametrize("method", ["tracker", "cbpe"])
def test_a_reference_of_the_labels_so_far_is_refused(method, tmp_path):
    with pytest.raises(InputError, match="too young"):
        start(tmp_path / "h", REFERENCE[REFERENCE["known_at"] < MONDAY], method=method)


def test_files_with_dates_alone_beside_times_of_day_give_the_same_as_frames(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    reference, rows = (table.assign(at=table["at"] + pd.Timedelta(hours=9)) for table in (REFERENCE, ROWS))
    for name, table in [("reference", reference), ("rows", scored(rows)), ("labels", known_by(sunday(5)))]:
        table.to_csv(f"{name}.csv", index=False)
    flags = (
        "--label label --score score --id key --timestamp at --label-time known_at --due due_at --period week"
    )
    assert main(f"init h reference.csv {flags}".split()) == 0
    assert main(["update", "h", "rows.csv", "--labels", "labels.csv", "--as-of", "2024-02-12"]) == 0
    single = Monitor(**SETTINGS, **TIMES, method="tracker").fit(reference)
    expected = single.estimate(scored(rows), labels=known_by(sunday(5)), period="week", as_of="2024-02-12")
    assert_same(History("h").report(), expected)
    capsys.readouterr()
    assert main(["choose", "h", "--width", "accuracy=0.04"]) == 0
    assert 20 < len(capsys.readouterr().out.split()) < 300


def test_a_recurring_id_s_early_label_waits_for_its_own_row(history):
    first, second = (timed(week(number)).assign(key=np.arange(350)) for number in (0, 1))
    history.update(scored(first), second[["key", "at", "label", "known_at"]])
    assert by_period(history, "labelled_rows") == [0]
    history.update(scored(second))
    assert by_period(history, "labelled_rows") == [0, 350]


@pytest.mark.parametrize("label_time", ["known_at", None])
def test_a_feed_that_stopped_is_not_read_as_the_unreported_label(label_time, tmp_path):
    reference = REFERENCE.assign(known_at=REFERENCE["known_at"].where(REFERENCE["label"] == 1))
    history = start(tmp_path / "h", reference, label_time=label_time, unreported_label=0)
    labels = known_by(sunday(1)) if label_time else ROWS.loc[:699, ["key", "label"]]
    table = history.update(scored(ROWS), labels.query("label == 1"), as_of=sunday(9)).estimates
    assert set(table["status"]) == {"ok"} and not table.summary.concept_shifts
    assert any("every label so far was given" in warning for warning in table.summary.warnings)


@pytest.mark.parametrize("settings", [{}, {"label_time": None, "due": None, "labels_mature_after": "21d"}])
def test_the_part_of_an_audit_that_comes_first_raises_no_alert(settings, tmp_path):
    history = start(tmp_path / "h", **settings)
    history.update(scored(ROWS))
    first = history.choose(200).merge(ROWS).query("label == 1")
    assert history.update(labels=first[["key", "label"]]).estimates["status"].tolist() == ["ok"] * 6


def test_a_stray_label_time_waits_and_is_named(history):
    labels = known_by(sunday(5))
    stray = ROWS[ROWS["known_at"] > sunday(5)][:1].assign(known_at=pd.Timestamp("2025-02-01"))[labels.columns]
    expected = history._monitor.estimate(scored(ROWS), labels=labels, period="week")
    both = pd.concat([labels, stray])
    for table in (
        history.update(scored(ROWS), both).estimates,
        history._monitor.estimate(scored(ROWS), labels=both, period="week"),
    ):
        assert_same(table, expected)
        assert "long after all others: 1, the last on 2025-02-01" in table.summary.warnings[0]


def test_in_a_replay_neither_choose_nor_remove_reveals_a_later_label(history):
    before = history.update(ROWS, as_of=sunday(5)).estimates["labelled_rows"].tolist()
    history.choose(50)
    history.remove("2024-01-01")
    assert by_period(history, "labelled_rows") == before[1:]


def test_a_regression_s_labels_wait_for_their_maturity_though_they_have_times():
    def priced(rows, scale):
        errors = scale * np.random.default_rng(0).normal(size=len(rows))
        return rows.assign(
            label=rows["score"] + errors, known_at=rows["at"] + pd.to_timedelta(20 * (abs(errors) > 0.5), "D")
        )

    settings = {
        "problem": "regression",
        "method": "tracker",
        "metrics": ["mae"],
        "labels_mature_after": "20d",
    }
    fitted = Monitor(**SETTINGS, label_time="known_at", **settings).fit(priced(weeks(range(-10, 0)), 1))
    table = fitted.estimate(priced(weeks(range(6)), 2), period="week", as_of=sunday(5))
    assert table["labelled_rows"].tolist()[-2:] == [0, 0] and set(table["status"]) == {"alert"}


@pytest.mark.parametrize("zone", [{"timezone": "America/New_York"}, {}])
def test_a_date_alone_is_its_row_s_own_day_in_any_zone_and_beside_unix_times(zone):
    def zoned(rows):
        at = (rows["at"] + pd.Timedelta(days=63, hours=22)).dt.tz_localize(
            "America/New_York"
        )  # over a change of clocks
        dates = {
            name: (rows[name] + pd.Timedelta(days=63)).dt.strftime("%Y-%m-%d") for name in TIMES.values()
        }
        return rows.assign(at=at.map(pd.Timestamp.timestamp) if zone else at, **dates)

    fitted = Monitor(**SETTINGS, **TIMES, method="cbpe", date_format="unix", **zone).fit(zoned(REFERENCE))
    assert (fitted.estimate(zoned(ROWS), period="week")["labelled_rows"] == 350).all()
