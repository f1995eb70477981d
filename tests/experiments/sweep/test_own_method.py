import pandas as pd
import pytest

from pape import check_method
from pape.experiments.cli import main
from pape.experiments.reporting import Run, write_report

SOURCE = """
from pathlib import Path

import numpy as np


class Constant:
    def __init__(self, value=0.75):
        self.value = value

    def fit(self, X, y, scores):
        pass

    def estimate(self, X, scores):
        return {"accuracy": self.value}


class Weighted:
    def fit(self, X, y, scores, predictions):
        self.right = y == predictions

    def estimate(self, X, scores, weights):
        return {"accuracy": np.average(self.right, weights=weights)}


class Flaky(Constant):
    def estimate(self, X, scores):
        if scores[0] > 0.5 and not Path("mended").exists():
            raise ZeroDivisionError("out of order")
        return {"accuracy": self.value}


class Shy(Constant):
    def estimate(self, X, scores):
        return {"accuracy": np.nan if scores[0] > 0.5 else self.value}
"""


@pytest.fixture(autouse=True)
def module(folder):
    (folder / "my_module.py").write_text(SOURCE)
    return folder / "my_module.py"


def estimates(run, method):
    return run.estimates.query("method == @method and metric == 'accuracy'")["estimate"].to_numpy()


def test_only_the_new_method_is_computed_and_an_edit_reruns_only_it(bench, cached, module):
    bench("methods=[pape]")
    without = cached()
    assert set(estimates(bench("methods=[pape,my_module.Constant]"), "my_module.Constant")) == {0.75}
    added = cached().drop(without.index)
    assert len(added) == 3  # twenty chunks, in blocks of eight

    module.write_text(SOURCE.replace("0.75", "0.625"))
    assert set(estimates(bench("methods=[pape,my_module.Constant]"), "my_module.Constant")) == {0.625}
    assert len(cached()) == len(without) + 2 * len(added)
    assert cached()[without.index].equals(without)


@pytest.mark.parametrize("backend", ["local", "dask"])
def test_two_variants_stand_side_by_side_on_every_back_end(bench, backend):
    if backend == "dask":
        pytest.importorskip("distributed")
    run = bench(
        "methods=[my_module.Constant,low]",
        "method.Constant.value=0.9",
        "method.low._target_=my_module.Constant",
        "method.low.value=0.1",
        f"backend={backend}",
        "n_jobs=2",
    )
    assert (set(estimates(run, "my_module.Constant")), set(estimates(run, "low"))) == ({0.9}, {0.1})


def test_multirun_sweeps_seeds_and_settings(folder, small, no_report):
    swept = ["seed=0,1", "method.Constant.value=0.25,0.5"]
    assert main(["--multirun", *small, "n_jobs=1", "methods=[my_module.Constant]", *swept]) == 0
    runs = [Run.load(path) for path in (folder / "results" / "table").iterdir()]
    found = sorted((run.manifest["config"]["seed"], run.estimates["estimate"].max()) for run in runs)
    assert found == [(0, 0.25), (0, 0.5), (1, 0.25), (1, 0.5)]


def test_a_method_can_ask_for_the_shared_weights(bench):
    run = bench("methods=[importance_weighting,my_module.Weighted]")
    assert estimates(run, "my_module.Weighted") == pytest.approx(estimates(run, "importance_weighting"))


def test_a_crash_is_recorded_the_rest_finish_and_the_next_run_retries(bench, folder, capsys):
    run = bench("methods=[cbpe,my_module.Flaky]", status=1)
    assert "out of order" in capsys.readouterr().err
    assert set(run.failures["method"]) == {"my_module.Flaky"}
    assert 0 < pd.isna(estimates(run, "my_module.Flaky")).sum() < 20
    assert not pd.isna(estimates(run, "cbpe")).any()

    (folder / "mended").touch()
    run = bench("methods=[cbpe,my_module.Flaky]")
    assert run.failures.empty
    assert set(estimates(run, "my_module.Flaky")) == {0.75}


def test_a_method_never_gains_from_the_chunks_that_it_missed(bench, folder):
    shown = write_report(bench("methods=[my_module.Constant,my_module.Shy]", "figures=[]"), folder / "out")
    summary = pd.read_csv(folder / "out" / "summary.csv", index_col="method")
    assert summary.loc["my_module.Shy", "nmae"] > summary.loc["my_module.Constant", "nmae"]
    assert "†" in shown


def test_a_mistyped_metric_is_pointed_out_and_a_tuple_is_an_interval():
    class Fixed:
        def __init__(self, lower):
            self.lower = lower

        def fit(self, X, y, scores):
            pass

        def estimate(self, X, scores):
            return {"accuracy": (0.8, self.lower, 0.9), "auroc": 0.8}

    with pytest.warns(UserWarning, match="auroc"):
        check_method(Fixed(0.7))
        with pytest.raises(AssertionError, match="outside its own interval"):
            check_method(Fixed(0.85))
