import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import f1_score, mean_absolute_error

from pape.experiments.cli import main
from pape.experiments.datasets.world import MulticlassWorld, RegressionWorld

CHEAP = ["methods=[test_set]"]
NAMES = np.array(["owl", "cat", "sea_dog", "fox"])


@pytest.fixture
def rows(folder):
    return pd.read_csv("rows.csv")


def relabelled(world, rows):
    sample = world.sample(len(rows), np.random.default_rng(0))
    table = sample.features.assign(label=sample.labels, partition=rows["partition"])
    return table, world.scores(sample.features)


def test_time_sorts_and_splits_rows_in_any_order(bench, rows):
    parts = np.repeat(["train", "reference", "production"], [900, 900, 1800])
    rows.assign(partition=parts).to_csv("rows.csv", index=False)
    expected = bench(*CHEAP).estimates
    for time in (pd.date_range("2024-01-01", periods=len(rows), freq="h"), np.arange(len(rows))):
        rows.drop(columns="partition").assign(at=time).sample(frac=1, random_state=0).to_csv(
            "rows.csv", index=False
        )
        assert_frame_equal(bench(*CHEAP, "table.time=at").estimates, expected)


def test_periods_are_the_chunks_and_no_part_ends_inside_one(bench, rows):
    at = pd.date_range("2023-01-01", "2023-12-31 23:00", periods=len(rows)).floor("s")
    rows.drop(columns="partition").assign(at=at).iloc[::-1].to_csv("rows.csv", index=False)
    run = bench(*CHEAP, "table.time=at", "table.period=month", "metrics=[accuracy]")
    right = (rows["label"] == (rows["score_given"] > 0.5)).groupby(at.month)
    assert run.chunks["size"].tolist() == right.size().loc[7:].tolist()
    assert run.estimates["realized"].tolist() == pytest.approx(right.mean().loc[7:].tolist())
    assert run.timeline["realized"].tolist() == pytest.approx(right.mean().loc[4:6].tolist())


def test_decimal_commas_give_the_same_result(bench, rows):
    expected = bench(*CHEAP, "models=[given,lightgbm]").estimates
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    assert_frame_equal(bench(*CHEAP, "models=[given,lightgbm]").estimates, expected)


def test_tables_with_one_file_name_stay_apart(bench, rows, folder):
    for name, table in {"a": rows, "b": rows.assign(label=rows["score_given"].gt(0.4).astype(int))}.items():
        (folder / name).mkdir()
        table.to_parquet(folder / name / "rows.parquet")
    run = bench(*CHEAP, "table.path=[a/rows.parquet,b/rows.parquet]")
    assert run.estimates.groupby("dataset")["reference"].mean().nunique() == 2


def test_multiclass_scores_are_matched_to_their_classes_by_name(bench, rows):
    table, scores = relabelled(MulticlassWorld(), rows)
    columns = {f"score_my_net_{name}": scores[:, k] for k, name in enumerate(NAMES)}
    table.assign(label=NAMES[table["label"]], **columns).to_csv("rows.csv", index=False)
    run = bench(*CHEAP, "models=[my_net,linear]", "metrics=[f1,f1_owl]")
    last = run.estimates.query("model == 'my_net' and chunk == chunk.max()").set_index("metric")["realized"]
    by_class = f1_score(table["label"][-100:], scores[-100:].argmax(axis=1), average=None)
    assert last.to_dict() == pytest.approx({"f1": by_class.mean(), "f1_owl": by_class[0]})
    assert run.scenarios[["status", "problem"]].to_numpy().tolist() == [["scored", "multiclass"]] * 2


def test_regression_keeps_every_digit_and_gets_its_own_baseline(bench, rows):
    table, scores = relabelled(RegressionWorld(), rows)
    table.assign(label=table["label"] + 1e9, score_given=scores + 1e9).to_parquet("rows.parquet")
    run = bench("table.path=rows.parquet", "chunks.step=1000")
    errors = run.estimates.query("metric == 'mae'")
    assert errors["reference"].to_numpy() == pytest.approx(
        mean_absolute_error(table["label"][600:1600], scores[600:1600])
    )
    assert {"dle", "doubly_robust"} <= set(errors["method"])
    assert "cbpe" in {each["method"] for each in run.manifest["skipped"]}


def test_a_scenario_is_dropped_only_for_a_metric_that_was_asked_for(bench, rows):
    rows.assign(score_given=rows["score_given"] / 3).to_csv("rows.csv", index=False)
    assert bench(*CHEAP, status=1).scenarios["reason"].tolist() == ["The reference F1 is 0."]
    assert bench(*CHEAP, "metrics=[accuracy,roc_auc]").scenarios["status"].tolist() == ["scored"]


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (lambda t: t.drop(columns="partition"), "table.time"),
        (lambda t: t.assign(label=t.index % 50), "table.problem"),
        (lambda t: t.assign(label=t["label"].mask(t.index == 7, 2)), "row"),
        (lambda t: t.assign(partition=t["partition"].replace("train", "training")), "training"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(change, hint, rows, small, capsys):
    change(rows).to_csv("rows.csv", index=False)
    assert main([*small, *CHEAP, "n_jobs=1"]) == 2
    assert hint in capsys.readouterr().err
