"""Which label a row gets, when ids recur and when sources come again."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from history_rows import SETTINGS, by_period, labels_of, unlabelled, week, weeks
from monitored_problems import REGRESSION, make_prices

from pape import History
from pape.monitoring.history.store import Store

CUSTOMERS = [week(number).assign(key=range(350)) for number in range(3)]


def accuracy(rows):
    return pytest.approx(np.mean((rows["score"] > 0.5) == rows["label"]))


def timed(rows):
    return rows[["key", "at", "label"]]


@pytest.mark.parametrize("labels_first", [False, True])
def test_labels_join_on_id_and_time_and_recurring_ids_are_no_fault(history, labels_first, tmp_path):
    timed(pd.concat(CUSTOMERS[::2])).to_csv(tmp_path / "labels.csv", index=False)
    deliveries = [*({"rows": unlabelled(rows)} for rows in CUSTOMERS), {"labels": tmp_path / "labels.csv"}]
    faults = [history.update(**one).faults for one in (deliveries[::-1] if labels_first else deliveries)]
    assert not any(faults[1:])
    at_once = history._monitor.estimate(
        unlabelled(pd.concat(CUSTOMERS)), labels=tmp_path / "labels.csv", period="week"
    )
    for table in (history.report(), at_once):
        assert table["labelled_rows"][::2].tolist() == [350, 0, 350]
        assert table["realized"][::4].tolist() == [accuracy(CUSTOMERS[0]), accuracy(CUSTOMERS[2])]
        assert not [fault for fault in table.summary.faults if fault.severity == "warning"]


def test_a_label_without_a_time_stays_with_its_row_and_is_never_guessed(history):
    history.update(unlabelled(CUSTOMERS[0]), labels_of(CUSTOMERS[0]))
    history.update(unlabelled(CUSTOMERS[1]))
    (fault,) = history.update(labels=labels_of(CUSTOMERS[1])).faults
    assert (fault.code, fault.fields["count"]) == ("ambiguous_labels", 350)
    assert by_period(history, "labelled_rows") == [350, 0]
    assert by_period(history, "realized")[0] == accuracy(CUSTOMERS[0])
    at_once = history._monitor.estimate(unlabelled(pd.concat(CUSTOMERS)), labels=labels_of(CUSTOMERS[0]))
    assert (at_once["labelled_rows"].sum(), at_once.summary.faults[0].code) == (0, "ambiguous_labels")


def test_last_week_s_labels_are_not_this_week_s_but_a_later_time_may_say_when_a_label_came(history):
    rows = unlabelled(CUSTOMERS[1])
    late = timed(CUSTOMERS[1]).assign(at=pd.Timestamp("2024-03-01"))
    for labels, count in [(timed(CUSTOMERS[0]), 0), (late, 350)]:
        assert history.update(rows, labels).estimates["labelled_rows"][0] == count
        assert history._monitor.estimate(rows, labels=labels)["labelled_rows"][0] == count


def test_chosen_rows_of_recurring_ids_come_with_their_times(history, tmp_path):
    history.update(unlabelled(pd.concat(CUSTOMERS)), labels_mature_after="30d")
    history.choose(20).merge(timed(pd.concat(CUSTOMERS))).to_csv(tmp_path / "audit.csv", index=False)
    history.update(labels=tmp_path / "audit.csv")
    assert by_period(history, "labelled_rows") == [0, 0, 20]


def test_a_period_of_recurring_ids_reads_no_other_period_s_rows(history, monkeypatch):
    history.update(unlabelled(pd.concat(CUSTOMERS[:2])))
    read, read_rows = set(), Store.read_rows
    monkeypatch.setattr(
        Store, "read_rows", lambda self, chunk, *rest: read.add(chunk) or read_rows(self, chunk, *rest)
    )
    history.update(unlabelled(CUSTOMERS[2]))
    assert len(read) == 1


def test_a_new_file_restores_an_earlier_label_and_old_ones_undo_nothing(history, tmp_path):
    rows = week(0)
    history.update(unlabelled(rows))
    flipped = rows.assign(label=1 - rows["label"])
    for day, labels in enumerate([rows, flipped, rows, flipped]):
        labels_of(labels).to_csv(tmp_path / f"day{day}.csv", index=False)
        assert history.update(labels=tmp_path / f"day{day}.csv").labels == 350
        assert by_period(history, "realized") == [accuracy(labels)]
    labels_of(rows).to_parquet(tmp_path / "day2.parquet")
    assert history.update(labels=[tmp_path / "day0.csv", tmp_path / "day2.parquet"]).labels == 0


def test_queries_that_begin_alike_are_two_sources_and_one_that_grows_undoes_nothing(history, tmp_path):
    rows = weeks(range(2))
    flipped = rows[:100].assign(label=1 - rows["label"])
    query = f"sqlite:///{tmp_path}/labels.db#SELECT key, label /* {'a long comment ' * 20} */ FROM "
    with closing(sqlite3.connect(tmp_path / "labels.db")) as connection:
        labels_of(rows[:350]).to_sql("first", connection, index=False)
        labels_of(flipped).to_sql("corrections", connection, index=False)
        history.update(unlabelled(rows), [query + "first", query + "corrections"])
        assert history.update(labels=query + "first").labels == 0
        labels_of(rows[350:]).to_sql("first", connection, index=False, if_exists="append")
    assert history.update(labels=query + "first").labels == 350
    assert by_period(history, "realized")[0] == accuracy(pd.concat([flipped, rows[100:350]]))


def test_the_same_values_at_another_float_width_change_nothing(tmp_path):
    settings = SETTINGS | REGRESSION | {"period": "week", "method": "dle"}
    history = History.init(tmp_path / "h", weeks(range(-2, 0), make=make_prices), **settings)
    rows, label = week(0, make=make_prices), REGRESSION["label"]
    history.update(rows.drop(columns=label), rows[["key", label]])
    narrow = rows.astype(dict.fromkeys(rows.select_dtypes(float), "float32"))
    narrow[["key", label]].to_csv(tmp_path / "labels.csv", index=False)
    for labels in (narrow[["key", label]], tmp_path / "labels.csv"):
        update = history.update(narrow.drop(columns=label), labels)
        assert (update.rows, update.labels, update.periods, update.faults) == (0, 0, [], [])


def test_a_label_with_a_later_time_overrules_no_label_of_the_row_and_is_noted(history):
    table = history.update(CUSTOMERS[0], timed(CUSTOMERS[1])).estimates
    assert table["realized"][0] == ((CUSTOMERS[0]["score"] > 0.5) == CUSTOMERS[0]["label"]).mean()
    assert "joined_by_id" in [fault.code for fault in table.summary.faults]


def test_once_ids_are_known_to_recur_a_newcomer_s_early_label_waits_too(history):
    newcomers = [rows.assign(key=lambda rows: "new" + rows["key"].astype(str)) for rows in CUSTOMERS]
    history.update(unlabelled(pd.concat([*CUSTOMERS[:2], newcomers[1]])), timed(newcomers[2]))
    assert by_period(history, "labelled_rows") == [0, 0]
