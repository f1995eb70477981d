"""Any key can be swept, and its merge keeps every run."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pape.errors import InputError
from pape.experiments.cli import main
from pape.experiments.reporting import Run, markdown_tables
from pape.experiments.reporting import cli as report
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.merge import merge_runs
from pape.experiments.reporting.text import wording
from pape.experiments.sweep.running import Sweep

SOURCE = Path(__file__).with_name("own_methods.py").read_text()
SOURCE += """
class Tempered:
    def __init__(self, T=1.0):
        self.T = T

    def fit(self, X, y):
        self.slopes = np.linalg.lstsq(X, 4 * y - 2, rcond=None)[0]
        return self

    def predict_proba(self, X):
        p = 1 / (1 + np.exp(-X @ self.slopes / self.T))
        return np.column_stack([1 - p, p])
"""
CHEAP = ["n_jobs=1", "metrics=accuracy", "methods=[test_set,my_module.MeanScore]", "figures=[]"]
SYNTHETIC = ["experiment=synthetic", "draws={repeats:1,chunks:2,strengths:[1]}", "chunks.sizes=100"]
SYNTHETIC += ["chunks.se_samples=10", "diagnostics=false"]
TEMPERED = "models=my_module.Tempered"


@pytest.fixture
def sweep(folder, small, no_report, monkeypatch):
    """Runs a multirun, and returns its runs by folder."""
    (folder / "my_module.py").write_text(SOURCE)
    monkeypatch.setattr("pape.experiments.reporting.figures.catalogue.ALWAYS", [])

    def run(*overrides, base=small, status=0):
        assert main(["-m", *base, *CHEAP, "output_dir=sweep", *overrides]) == status
        return {
            str(path.parent): Run.load(path.parent) for path in sorted(Path("sweep").glob("*/manifest.json"))
        }

    return run


def nmae(run, method):
    rows = run.estimates[run.estimates["method"] == method]
    return ((rows["estimate"] - rows["realized"]).abs() / rows["se"]).mean()


def curve(run, key, method):
    rows = Study(run).sweep.query("key == @key and method == @method and metric == 'mean'")
    return dict(zip(rows["value"] + " " + rows["where"], rows["nmae"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "values", "others", "method"),
    [
        ("model.Tempered.T", ["1", "3"], [TEMPERED], "my_module.MeanScore"),
        ("chunks.sizes", ["100", "250"], [], "test_set"),
        ("chunks.se_samples", ["10", "20"], [], "test_set"),
        ("seed", ["0", "1"], [], "test_set"),
        ("models", ["given", "linear"], [], "my_module.MeanScore"),
        (
            "method.Constant.value",
            ["0.25", "0.5"],
            ["methods=[atc,my_module.Constant]"],
            "my_module.Constant",
        ),
        ("labels.budget", ["10", "40"], ["methods=[atc,labels_alone]"], "labels_alone"),
        ("draws.reference_rows", ["400", "1000"], SYNTHETIC, "test_set"),
    ],
)
def test_each_point_of_a_curve_is_its_own_runs_error(sweep, small, key, values, others, method):
    runs = sweep(*others, f"{key}={','.join(values)}", base=[] if others is SYNTHETIC else small)
    expected = {
        f"{name.partition('=')[2].partition('-')[0]} ": nmae(run, method) for name, run in runs.items()
    }
    merged = merge_runs(runs)
    assert curve(merged, key, method) == pytest.approx(expected)
    assert len(set(expected.values())) == 2
    given = sum((run.estimates["method"] == method).sum() for run in runs.values())
    assert merged.estimates["method"].str.startswith(method).sum() == given


@pytest.mark.slow
def test_two_keys_give_a_curve_for_each_value_of_the_other_even_in_a_second_merge(sweep, capsys):
    runs = sweep(TEMPERED, "model.Tempered.T=1,3", "chunks.sizes=100,250")
    advice = shlex.split(capsys.readouterr().out.splitlines()[-1].partition("pape-report ")[2])
    assert report.main(advice) == 0
    merged = Run.load(advice[-1])
    expected = {
        "{} chunks.sizes={}".format(config["model"]["Tempered"]["T"], *config["chunks"]["sizes"]): nmae(
            run, "my_module.MeanScore"
        )
        for run in runs.values()
        for config in run.configs
    }
    assert curve(merged, "model.Tempered.T", "my_module.MeanScore") == pytest.approx(expected)
    assert "56 scored chunks (28 distinct)" in wording.extent_note(Study(merged).scores.cases)
    assert len(merged.manifest["trainings"]) == 4
    for name in ("swept_model_Tempered_T", "swept_chunks_sizes"):
        assert Path(advice[-1], f"figures/{name}.png").exists() and name in markdown_tables(merged)

    first, *rest = runs.items()
    twice = merge_runs({"some": merge_runs(dict(rest[:2])), first[0]: first[1], **dict(rest[1:])})
    assert curve(twice, "model.Tempered.T", "my_module.MeanScore") == pytest.approx(expected)
    assert set(twice.scenarios["model"]) == {"my_module.Tempered[T=1]", "my_module.Tempered[T=3]"}
    assert len(twice.estimates) == len(merged.estimates)


def test_a_method_that_reads_a_swept_model_keeps_its_estimates_on_the_others(sweep):
    runs = sweep("models=[given,my_module.Tempered]", "methods=my_module.OfOthers", "model.Tempered.T=1,3")
    assert len(merge_runs(runs).estimates) == sum(len(run.estimates) for run in runs.values())


def test_seeds_count_as_more_chunks_only_where_they_draw_other_rows(sweep):
    def counts(**base):
        shutil.rmtree("sweep", ignore_errors=True)
        return wording.extent_note(Study(merge_runs(sweep("seed=0,1", *more, **base))).scores.cases)

    more = []
    assert "40 scored chunks (20 distinct)" in counts()
    more = ["draws.reference_rows=400"]
    assert "24 scored chunks (24 distinct)" in counts(base=SYNTHETIC)


def test_each_level_of_confidence_is_scored_as_its_own(sweep):
    runs = sweep("methods=cbpe", "confidence=0.5,0.9")
    merged = Study(merge_runs(runs))
    own = pd.concat(Study(run).scores.interval_score for run in runs.values())
    assert merged.scores.interval_score.to_numpy() == pytest.approx(own.to_numpy())
    assert wording.interval_name(merged.run) == "50% or 90% interval"


def test_a_scenario_that_one_value_drops_is_left_out_at_all(sweep, folder):
    rows = pd.read_csv("rows.csv")
    rows.drop(rows.index[600:1100]).to_csv("short.csv", index=False)
    runs = sweep("table.path=[rows.csv,short.csv]", "chunks.sizes=100,250,900", status=1)
    study = Study(merge_runs(runs))
    assert study.sweep.groupby("value")["chunks"].max().to_dict() == {"100": 20, "250": 8, "900": 0}
    text = " ".join(report.main_tables(study)[-1].notes)
    assert "Without 1 scenario that some values" in text and "Nothing is scored at 900" in text


def test_a_key_that_changed_nothing_is_told(sweep):
    study = Study(
        merge_runs(sweep("model=lightgbm", "model.lightgbm={n_estimators:2}", "model.lightgbm.typo=1,2"))
    )
    assert "Every value gives the same errors" in report.main_tables(study)[-1].footnote


def test_unfinished_runs_are_named_even_if_they_never_began(sweep, monkeypatch, capsys):
    run = Sweep.run

    def interrupted(self):
        if self.plan.settings.seed == 2:
            raise KeyboardInterrupt
        run(self)

    monkeypatch.setattr(Sweep, "run", interrupted)
    sweep("seed=range(4)", status=130)
    assert report.main(["sweep", "--merge-into", "all"]) == 0
    errors = capsys.readouterr().err
    assert "seed=2 is unfinished" in errors and "seed=3 is unfinished" in errors
    assert "unfinished runs: seed=2, seed=3." in Path("all/table.md").read_text("utf-8")


def test_a_missing_shard_is_named_and_an_empty_one_is_not(sweep, small, capsys):
    for number in (1, 3, 4):
        shard = [f"shard={number}/4", "models=[given,linear,my_module.Tempered]", "output_dir=shards"]
        assert main([*small, *CHEAP, *shard]) == 0
    capsys.readouterr()
    assert report.main(["shards", "--compare"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "shard_2_of_4 is unfinished" in line


def test_the_advised_merge_takes_only_its_own_runs_and_a_free_folder(sweep, small, capsys):
    assert main([*small, *CHEAP, "output_dir=sweep", "seed=7"]) == 0
    Path("sweep_merged").mkdir()
    Path("sweep_merged/notes.md").touch()
    sweep("seed=0,1")
    advice = shlex.split(capsys.readouterr().out.splitlines()[-1].partition("pape-report ")[2])
    assert report.main(advice) == 0
    assert set(Run.load(advice[-1]).estimates["seed"]) == {0, 1}
    assert report.main(["sweep", "--merge-into", "every"]) == 0
    assert set(Run.load("every").estimates["seed"]) == {0, 1, 7}


def test_common_is_advised_only_where_it_works(bench):
    first, second = bench("methods=test_set"), bench("methods=atc", "chunks.sizes=250")
    with pytest.raises(InputError, match=r"The runs differ in chunks.sizes.$"):
        merge_runs({"first": first, "second": second})


def test_runs_whose_scores_differ_under_the_same_settings_lose_no_estimate(sweep, folder, bench):
    first = bench(*CHEAP, TEMPERED)
    (folder / "my_module.py").write_text(SOURCE.replace("T=1.0", "T=3.000"))
    merged = merge_runs({"a": first, "b": bench(*CHEAP, TEMPERED)})
    assert list(merged.manifest["methods"]) == [
        "test_set",
        *(f"my_module.MeanScore[from {run}]" for run in "ab"),
    ]
    assert "different scores on rows with my_module.Tempered" in merged.manifest["merge_notes"][-1]
    assert merged.manifest["trainings"] == first.manifest["trainings"]


@pytest.mark.parametrize("experiment", ["covariate_shift", "cross_state"])
def test_a_smaller_census_reference_keeps_the_chunks_and_the_standard_errors(sweep, folder, experiment):
    (folder / "data/2018/1-Year").mkdir(parents=True)
    for code in (50, 56):
        rng = np.random.default_rng(code)
        x = rng.normal(size=2000)
        people = {"RT": "P", "SERIALNO": [f"2018HU{i:07d}" for i in range(len(x))], "SPORDER": 1, "ST": code}
        people |= {"RELP": 0, "AGEP": (50 + 10 * x).astype(int), "HICOV": 1 + (x < rng.normal(size=len(x)))}
        pd.DataFrame(people).to_csv(f"data/2018/1-Year/psam_p{code}.csv", index=False)
    task = "custom_tasks.own={features:[AGEP],numeric:[AGEP],target:HICOV,rule:'== 1'}"
    where = {
        "covariate_shift": ["states=[VT,WY]", "draws={repeats:1,chunks:2,strengths:[1]}"],
        "cross_state": ["source_states=VT", "target_states=WY"],
    }
    base = [
        f"experiment={experiment}",
        *where[experiment],
        task,
        "tasks=own",
        "model=linear",
        "chunks.sizes=200",
    ]
    base += ["census.download=false", "chunks.se_samples=10", "diagnostics=false"]
    small, large, too_large, whole = sweep(
        "draws.reference_rows=200,600,9000,null", base=base, status=1
    ).values()
    assert [run.scenarios["reference_rows"].item() for run in (small, large)] == [200, 600]
    assert "under the 9,000 that draws.reference_rows" in too_large.scenarios["reason"].item()
    truth = ["chunk", "realized", "se"]
    assert small.estimates[truth].equals(whole.estimates[truth]) and small.estimates["se"].gt(0).all()
    assert small.estimates["reference"][0] != whole.estimates["reference"][0]
    assert Study(merge_runs({"a": small, "b": large})).scores.cases["fingerprint"].nunique() == len(
        small.chunks
    )
