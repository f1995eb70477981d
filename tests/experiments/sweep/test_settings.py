import pytest

from pape.errors import MissingDependencyError
from pape.experiments import config
from pape.experiments.cli import main
from pape.experiments.sweep import plan


def test_help_lists_the_experiments_and_keys(capsys):
    assert main(["--help"]) == 0
    shown = capsys.readouterr().out
    for word in [*config.experiments(), "doubly_robust", "cache_dir", "n_jobs", "--multirun"]:
        assert word in shown


@pytest.mark.parametrize(
    ("override", "hint"),
    [
        ("experiment=quik", "quick"),
        ("methods=[pape,cbep]", "cbpe"),
        ("models=[light_gbm]", "lightgbm"),
        ("tasks=[incom]", "income"),
        ("states=[XX]", "WY"),
        ("metrics=[auc]", "roc_auc"),
        ("backend=spark", "dask"),
        ("njobs=2", "n_jobs"),
        ("n_jobs=many", "many"),
        ("seed=1,2", "--multirun"),
        ("method.pape.calibrater=isotonic", "calibrator"),
        ("method.papa.calibrator=isotonic", "pape"),
        ("methods=[nowhere.Method]", "nowhere"),
        ("methods=[oracle_weights]", "synthetic"),
        ("chunks.sizes=[0]", "chunks.sizes"),
        ("experiment=table", "table.path"),
        ("quick", "KEY=VALUE"),
    ],
)
def test_a_mistake_gets_the_choices_before_any_work(override, hint, folder, capsys):
    assert main([override, "census.download=false"]) == 2
    assert hint in capsys.readouterr().err
    assert not (folder / "results").exists()


def test_paper_without_pytorch_names_the_way_to_run_four_models(folder, capsys, monkeypatch):
    def refuse():
        raise MissingDependencyError("No PyTorch.")

    monkeypatch.setattr(plan, "require_torch", refuse)
    assert main(["experiment=paper", "census.download=false"]) == 2
    assert "models=[logistic_regression,random_forest,lightgbm,xgboost]" in capsys.readouterr().err


def test_a_dry_run_lists_the_whole_paper_and_writes_nothing(folder, capsys):
    pytest.importorskip("torch")
    assert main(["experiment=paper", "dry_run=true", "census.download=false"]) == 0
    shown = capsys.readouterr().out
    assert "200 of 200 files" in shown
    assert "250 datasets, 1,250 scenarios" in shown
    assert [path.name for path in folder.iterdir()] == ["rows.csv"]
