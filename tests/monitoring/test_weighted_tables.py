"""A column of weights through the monitor and the history, on synthetic rows."""

import numpy as np
import pandas as pd
import pytest
from history_rows import DROP, SETTINGS, by_period, unlabelled, week, weeks
from monitored_rows import COLUMNS, make_rows
from pandas.testing import assert_frame_equal
from sklearn.metrics import accuracy_score

from pape import History, InputError, Monitor
from pape.baselines import ATC


def with_amounts(rows, unit=1.0):
    return rows.assign(amount=unit * np.random.default_rng(len(rows)).lognormal(size=len(rows)))


def weighted_accuracy(rows):
    return accuracy_score(rows["label"], rows["score"] > 0.5, sample_weight=rows["amount"])


def monitor(unit=1.0, **settings):
    settings = {"metrics": ["accuracy"], "sample_weight": "amount", "method": "cbpe"} | settings
    return Monitor(**COLUMNS, **settings).fit(with_amounts(make_rows(3_000), unit))


@pytest.mark.parametrize("method", ["doubly_robust", "tracker"])
def test_the_unit_changes_no_column_and_a_saved_monitor_keeps_its_weights(method, tmp_path):
    rows = make_rows(800, 1)
    rows["label"] = rows["label"].where(rows.index % 4 == 0)
    monitor(100, method=method).save(tmp_path / "cents.pape")
    in_cents = Monitor.load(tmp_path / "cents.pape").estimate(with_amounts(rows, 100), chunks=2)
    in_euros = monitor(method=method).estimate(with_amounts(rows), chunks=2)
    assert_frame_equal(pd.DataFrame(in_cents), pd.DataFrame(in_euros), rtol=1e-6)


def test_realized_and_reference_values_are_weighted():
    rows = with_amounts(make_rows(500, 1))
    (found,) = monitor().estimate(rows, chunks=1).itertuples()
    assert found.realized == pytest.approx(weighted_accuracy(rows))
    assert found.reference == pytest.approx(weighted_accuracy(with_amounts(make_rows(3_000))))


def test_limits_allow_for_uneven_weights():
    rows = with_amounts(make_rows(60_000, 1))
    weighted = monitor().estimate(rows, chunk_size=300)
    assert weighted["realized_alert"].mean() <= 0.015
    plain = monitor(sample_weight=None).estimate(rows, chunk_size=300)
    margin = (plain["reference"] - plain["limit"]).mean()
    assert (weighted["realized"] < weighted["reference"] - margin).mean() > 0.03


@pytest.mark.parametrize(
    ("cell", "message"), [(-5, "data row 8"), (None, "data row 8"), ("lots", "data row 8")]
)
def test_a_faulty_weight_is_named_with_its_row(cell, message, tmp_path):
    rows = with_amounts(make_rows(200, 1)).astype({"amount": object})
    rows.loc[7, "amount"] = cell
    rows.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=message):
        monitor().estimate(tmp_path / "rows.csv")


def test_weights_of_zero_throughout_are_refused_and_in_one_chunk_are_never_ok():
    with pytest.raises(InputError, match="0 in every row"):
        monitor().estimate(with_amounts(make_rows(200, 1), 0))
    rows = with_amounts(make_rows(600, 1))
    table = monitor().estimate(rows.assign(amount=rows["amount"] * (rows.index < 300)), chunks=2)
    assert table["status"].tolist() == ["ok", "cannot_tell"]


def test_a_method_that_cannot_use_weights_is_refused():
    with pytest.raises(InputError, match="cannot use sample weights"):
        monitor(method=ATC())


def test_a_history_explains_the_weighted_change(tmp_path):
    """Only the weights move: hard rows come to carry the money."""
    reference = with_amounts(weeks(range(-10, 0)))
    settings = SETTINGS | {
        "period": "week",
        "metrics": ["accuracy"],
        "sample_weight": "amount",
        "method": "doubly_robust",
    }
    history = History.init(tmp_path / "h", reference, **settings)
    rows = week(0, 2_100)
    rows["amount"] = np.where(rows["risk"].abs() < DROP["spread"] * 3, 6.0, 0.5)
    history.update(unlabelled(rows))
    assert by_period(history, "status") == ["alert"]
    assert by_period(history, "estimate") == pytest.approx([weighted_accuracy(rows)], abs=0.04)
    table = history.explain().table
    (total,) = table.query("kind == 'total'").itertuples()
    assert (total.reference, total.value) == pytest.approx(
        (weighted_accuracy(reference), *by_period(history, "estimate"))
    )
    features = table.query("kind == 'feature'").set_index("name")["contribution"]
    assert features["risk"] < 0.7 * total.contribution < 0
    assert features.sum() + table.query("kind == 'other'")["contribution"].sum() == pytest.approx(
        total.contribution
    )
