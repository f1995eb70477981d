import sys

import numpy as np
import pandas as pd
import pytest
from samples import draw

from pape.experiments.cli import main
from pape.experiments.reporting import Run
from pape.experiments.sweep import benchmark


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with `rows.csv`: 600 rows to train on, 1,000 of reference and 2,000 of production."""
    X, y, scores = draw(3600)
    partition = np.repeat(["train", "reference", "production"], [600, 1000, 2000])
    X.assign(label=y, partition=partition, score_given=scores).to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("my_module", None)


@pytest.fixture
def small():
    """Twenty chunks of `rows.csv`."""
    return [
        "experiment=table",
        "table.path=rows.csv",
        "chunks.sizes=[100]",
        "chunks.se_samples=10",
        "diagnostics=false",
    ]


@pytest.fixture
def no_report(monkeypatch):
    """Figures take longer than a small run does."""
    monkeypatch.setattr(benchmark, "write_report", lambda run, folder, **_: "")


@pytest.fixture
def bench(folder, small, no_report):
    """Run on `rows.csv` in this process, and return what was stored."""

    def run(*overrides, status=0):
        sys.modules.pop("my_module", None)
        assert main([*small, "n_jobs=1", "output_dir=out", *overrides]) == status
        return Run.load("out")

    return run


@pytest.fixture
def cached(folder):
    """A function that gives each cached file's time of writing."""
    return lambda: pd.Series({str(p): p.stat().st_mtime_ns for p in folder.glob("cache/v1/*/*/*.parquet")})
