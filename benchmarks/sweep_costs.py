"""Measure what each model, method and stage of a sweep costs, and write it where `dry_run=true` reads it.

    python benchmarks/sweep_costs.py DATA_DIR          # about 15 minutes
    python benchmarks/sweep_costs.py DATA_DIR --gpu    # only the FT-Transformer, on a GPU

`DATA_DIR` holds the 2018 census files of nine states. Each task's people are resampled to three sizes, with their ages
moved by up to two years so that few rows repeat. The costs are means over the five tasks. The FT-Transformer is trained
at the two smaller sizes, since at the largest nearly every validation row has a near copy among the training rows. On a
CPU it is trained on employment alone, whose 16 features are the tasks' mean.
"""

import argparse
import copy
import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sizes import TINY, few, sized

from pape.estimators.adapter import Adapter
from pape.experiments import config
from pape.experiments.backends.isolation import one_thread
from pape.experiments.datasets.census.store import Census, CensusFile
from pape.experiments.datasets.census.tasks import NUMERIC_FEATURES, PUBLISHED, Task
from pape.experiments.sweep import costs
from pape.experiments.sweep.jobs import Planner
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.scheduler import Job, JobGraph

STATES = ["DE", "HI", "ID", "ME", "MT", "ND", "SD", "VT", "WY"]
SIZES, CHUNKS = sized(([6_000, 24_000, 96_000], 6), ([300], 3))
PARTITION = ["train", "reference", "production", "production"]  # a year each
MODELS = sized("lightgbm,logistic_regression,random_forest,xgboost,ready", "lightgbm")
METHODS = "test_set,reverse_testing,cot,atc,doc,cbpe,importance_weighting,pape,doubly_robust,tracker"


def seconds(work: Callable[[], Any]) -> float:
    started = time.process_time()
    with one_thread():
        work()
    return time.process_time() - started


def plan_for(people: pd.DataFrame, task: Task, size: int, folder: Path, *overrides: str) -> Plan:
    rng = np.random.default_rng(size)
    rows = people[[*task.features, "label"]].sample(4 * size, replace=True, random_state=rng)
    rows["AGEP"] += rng.integers(-2, 3, len(rows))
    ready = (rows["label"] + 2 * rng.random(len(rows))) / 3
    rows.assign(partition=np.repeat(PARTITION, size), score_ready=ready).to_parquet(folder / "rows.parquet")
    numeric = ",".join(name for name in task.features if name in NUMERIC_FEATURES)
    table = [f"table.path='{folder}/rows.parquet'", f"table.numeric=[{numeric}]", f"cache_dir='{folder}'"]
    table += [f"table.features=[{','.join(task.features)}]", f"chunks.step={2 * size // CHUNKS}"]
    table += sized([], ["chunks.sizes=[100]", "chunks.se_samples=10", "model.ft_transformer.max_epochs=1"])
    return Plan(config.load(["experiment=table", *table, *overrides]))


def of_method(job: Job) -> tuple[float, float]:
    """By the median, since some methods finish their work on the reference in the first estimate that needs it."""
    starts = []
    estimate = Adapter.estimate

    def timed(*arguments: Any, **keywords: Any) -> Any:
        starts.append(time.process_time())
        return estimate(*arguments, **keywords)

    with patch.object(Adapter, "estimate", timed):
        total = seconds(job.work)
    each_chunk = float(np.median(np.diff(starts)[1:]))
    return max(0, total - len(starts) * each_chunk), each_chunk


def measure(plan: Plan, gpus: list[str]) -> Iterator[tuple[str, str, float, float]]:
    """The kind and name of each piece, and its seconds once and for each chunk."""
    planner = Planner(plan, lambda: gpus)
    graph = JobGraph(planner.jobs(plan.designs))
    targets = {method.key: method.target for method in plan.methods}
    while job := graph.take(graph.devices()):
        piece = job.piece
        if piece.device != "cpu":
            yield "models_on_gpu", piece.model, seconds(partial(job.work, device=piece.device)), 0
        elif piece.stage == "model":
            yield "models", piece.model, seconds(job.work), 0
        elif piece.stage == "weights":
            (data,) = planner.prepared.values()  # Its chunks are one block.
            yield "stages", "weights", 0, seconds(job.work) / data.size.chunks
        elif piece.stage != "estimate":
            yield "stages", piece.stage, seconds(job.work), 0
        elif piece.model == "lightgbm":
            yield "methods", targets[piece.method], *of_method(job)
        graph.finish(job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        census = Census(options.data_dir, Path(cache), download=False)
        files = [CensusFile(state, 2018, census) for state in few(STATES)]
        people = {key: pd.concat(file.load(task) for file in files) for key, task in PUBLISHED.items()}

    def run(key: str, size: int, *overrides: str) -> list[tuple]:
        with tempfile.TemporaryDirectory() as folder:
            plan = plan_for(people[key], PUBLISHED[key], size, Path(folder), *overrides)
            return [(size, *record) for record in measure(plan, ["cuda:0"] * options.gpu)]

    def network(key: str, size: int, *overrides: str) -> list[tuple]:
        records = run(key, size, "models=[ft_transformer]", "methods=[test_set]", *overrides)
        return [record for record in records if record[2] == "ft_transformer"]

    found = copy.deepcopy(costs.measured())
    records = []
    if not options.gpu:
        usual = f"models=[{MODELS}]", f"methods=[{sized(METHODS, 'pape')}]", "labels.budget=25"
        run("employment", SIZES[0], *usual)  # Libraries load, and Numba compiles.
        found["calibration"] = round(costs.calibration_seconds(), 4)
        found["memory"] = {"reference_rows": SIZES, "megabytes": []}
        for size in SIZES:
            records += [record for key in few(PUBLISHED) for record in run(key, size, *usual)]
            found["memory"]["megabytes"].append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1_000)
    network("employment", SIZES[0], "model.ft_transformer.max_epochs=1")  # PyTorch loads.
    for key, size in product(PUBLISHED if options.gpu else ["employment"], SIZES[:2]):
        records += network(key, size)

    table = pd.DataFrame(records, columns=["reference_rows", "kind", "name", "once", "each_chunk"])
    means = table.groupby(["kind", "name", "reference_rows"]).mean().round(4)
    for (kind, name), own in means.groupby(["kind", "name"]):
        found.setdefault(kind, {})[name] = own.reset_index("reference_rows").to_dict("list")
    if not TINY:
        costs.MEASUREMENTS.write_text(json.dumps(found, indent=1) + "\n", "utf-8")
    print(means.unstack().to_string())


if __name__ == "__main__":
    main()
