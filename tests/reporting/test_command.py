import dataclasses

import numpy as np
import pandas as pd
import pytest
from made_up_runs import made_up_run

from pape.errors import InputError
from pape.experiments.reporting import Run
from pape.experiments.reporting.cli import main
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.merge import merge_runs

FIELD = {"cbpe": 2, "pape": 1}
NEWCOMER = {"pape": 1, "mine": 3}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("pape.experiments.reporting.figures.ALWAYS", [])


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up_run(FIELD).save("results/field")
    made_up_run(NEWCOMER).save("results/new")
    return tmp_path / "results"


def test_a_folder_of_runs_is_rebuilt_and_a_damaged_one_does_not_stop_the_rest(runs, capsys):
    assert main(["results/field"]) == 0
    (runs / "field" / "costs.parquet").unlink()
    assert main(["results"]) == 2
    assert (runs / "new" / "report.html").exists()
    assert "costs.parquet" in capsys.readouterr().err


def test_comparing_ranks_all_the_methods_and_writes_nothing(runs, capsys):
    before = set(runs.parent.rglob("*"))
    assert main(["results/field", "results/new", "--compare"]) == 0
    leaderboard = capsys.readouterr().out.split("Leaderboard")[1].splitlines()
    assert [line.split()[:2] for line in leaderboard[4:7]] == [["pape", "1"], ["cbpe", "2"], ["mine", "3"]]
    assert set(runs.parent.rglob("*")) == before


def test_a_merged_run_equals_one_run_of_all_the_methods(runs):
    assert main(["results", "--merge-into", "merged"]) == 0
    merged, whole = Findings(Run.load("merged")), Findings(made_up_run(FIELD | NEWCOMER))
    for name in ["summary", "leaderboard", "comparisons", "breakdown"]:
        pd.testing.assert_frame_equal(getattr(merged, name), getattr(whole, name))
    assert (runs.parent / "merged" / "report.html").exists()


def test_runs_of_different_models_merge_if_every_method_has_them_all():
    runs = {model: made_up_run(FIELD, models=[model]) for model in ["lightgbm", "xgboost"]}
    assert Findings(merge_runs(runs)).scenario_count == 2


def test_a_failure_is_kept_until_another_run_makes_it_good():
    crashed = made_up_run(NEWCOMER)
    crashed.estimates.loc[crashed.estimates.eval("method == 'mine' and model == 'xgboost'"), "estimate"] = (
        np.nan
    )
    failure = {
        "dataset": "employment_MA",
        "model": "xgboost",
        "seed": 0,
        "method": "mine",
        "stage": "fit",
        "error": "no",
    }
    crashed = dataclasses.replace(crashed, failures=pd.DataFrame([failure]))

    assert merge_runs({"a": crashed, "b": made_up_run(FIELD)}).failures.to_dict("records") == [failure]
    mended = merge_runs({"a": crashed, "b": made_up_run(NEWCOMER)})
    assert mended.failures.empty
    assert mended.estimates["estimate"].notna().all()


def with_other_labels(run):
    run.estimates["realized"] += 0.001
    return run


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: made_up_run(protocol={"chunk_size": 500, "seed": 0}), r"chunk_size \(2000 against 500\)"),
        (lambda: made_up_run(data={"employment_MA": "other rows"}), "data differ in employment_MA"),
        (lambda: made_up_run(datasets=["employment_MA", "income_MA"]), r"income_MA \(absent against"),
        (lambda: made_up_run({"pape": 1.1}), "code or settings of pape differ"),
        (lambda: with_other_labels(made_up_run(NEWCOMER)), "realized values"),
        (lambda: made_up_run(NEWCOMER, models=["lightgbm"]), "mine on employment_MA with xgboost"),
    ],
)
def test_runs_that_are_not_comparable_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        merge_runs({"a": made_up_run(FIELD), "b": other()})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "not a folder"),
        ("results/new/manifest.json", "not a folder"),
        ("empty", "no finished run"),
        ("results/new --compare", "at least two"),
        ("results/new ./results/new/ --compare", "at least two"),
        ("results --merge-into results/new", "already exists"),
        ("results --merge-into results/new/manifest.json/under", "manifest.json"),
    ],
)
def test_a_mistake_gets_one_line(runs, capsys, arguments, message):
    (runs.parent / "empty").mkdir()
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
