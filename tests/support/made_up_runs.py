"""Runs of random numbers, for testing what is built from stored results."""

import itertools
import zlib

import numpy as np
import pandas as pd

from pape.experiments.reporting import Run

SE = 0.01
REFERENCE = 0.8
FIRST_CHUNK = 5
ORIGINS = {"doubly_robust": "ours", "oracle_weights": "oracle", "pape_isotonic": "variant", "mine": "user"}


def made_up_run(
    noise=None,
    datasets=("employment_MA",),
    models=("lightgbm", "xgboost"),
    chunks=12,
    metrics=("accuracy", "f1", "roc_auc"),
    **manifest,
):
    """`noise` gives the standard deviation of each method's error, in standard errors."""
    noise = noise or {"test_set": 3.0, "cot": 2.0, "cbpe": 1.5, "pape": 1.0, "doubly_robust": 0.9}
    numbers = range(FIRST_CHUNK, FIRST_CHUNK + chunks)
    cases = _grid(dataset=datasets, model=models, chunk=numbers, metric=metrics)
    cases = cases.assign(
        realized=REFERENCE + 2.5 * SE * _normal("realized", cases), se=SE, reference=REFERENCE
    )
    scenarios = _grid(dataset=datasets, model=models)
    task_and_state = scenarios["dataset"].str.rsplit("_", n=1)
    timeline = _grid(dataset=datasets, model=models, chunk=range(FIRST_CHUNK), metric=metrics)
    costs = _grid(dataset=datasets, model=models, method=noise)
    return Run(
        estimates=pd.concat(_estimates(cases, method, size) for method, size in noise.items()),
        chunks=_grid(dataset=datasets, chunk=numbers).assign(
            size=2000, condition="", strength=np.nan, shift=lambda table: table["chunk"] % 10 / 10
        ),
        scenarios=scenarios.assign(
            task=task_and_state.str[0],
            state=task_and_state.str[1],
            status="scored",
            reason="",
            reference_rows=2000 * FIRST_CHUNK,
        ),
        timeline=timeline.assign(realized=REFERENCE + SE * _normal("timeline", timeline)),
        costs=costs.assign(
            chunks=chunks, fit_seconds=0.1, estimate_seconds=chunks / (0.1 + costs["method"].map(noise)) ** 5
        ),
        failures=pd.DataFrame(),
        manifest={
            "experiment": "made_up",
            "command": "pape-bench experiment=made_up",
            "config": {"seed": 0},
            "packages": {"pape": "0.1.0"},
            "data": {dataset: f"rows of {dataset}" for dataset in datasets},
            "data_note": "Random numbers made up for a test.",
            "protocol": {"chunk_size": 2000, "seed": 0},
            "methods": {
                method: {"label": method, "origin": ORIGINS.get(method, "paper"), "fingerprint": str(size)}
                for method, size in noise.items()
            },
            "figures": [],
            "published_table": False,
            "baseline": "pape",
        }
        | manifest,
    )


def _estimates(cases, method, noise):
    if method == "cot":
        cases = cases[cases["metric"] == "accuracy"]
    estimate = cases["realized"] + noise * SE * _normal(method, cases)
    margin = np.nan if method in ("test_set", "cot") else 1.96 * noise * SE
    return cases.assign(
        method=method, estimate=estimate, lower=estimate - margin, upper=estimate + margin, warned=False
    )


def _grid(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def _normal(name, table):
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=len(table))
