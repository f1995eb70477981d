"""How often a monitor cries wolf without drift, and how soon it finds a concept shift, on synthetic rows.

    python benchmarks/false_alarms.py                           # 40 runs of 100 chunks for each problem
    python benchmarks/false_alarms.py --runs 3 --problems binary --method cbpe

Each run has a reference of its own. After its 100 healthy chunks come 30 with a changed concept: for classifiers,
log-odds 0.4 times as large; for regression, errors 1.5 times as large.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from monitored_problems import MULTICLASS, REGRESSION, make_animals, make_prices
from monitored_rows import COLUMNS, make_rows

from pape import Monitor

HEALTHY, CHANGED = 100, 30
PROBLEMS = {
    "binary": (make_rows, COLUMNS, {"concept": 0.4}),
    "multiclass": (make_animals, MULTICLASS, {"concept": 0.4}),
    "regression": (make_prices, REGRESSION, {"noise": 1.5}),
}


def run(problem: str, seed: int, options: argparse.Namespace) -> Iterator[dict]:
    make, columns, change = PROBLEMS[problem]
    size, label = options.chunk_size, columns["label"]
    monitor = Monitor(**columns, method=options.method).fit(make(options.reference_rows, 3 * seed))
    rows = pd.concat([make(HEALTHY * size, 3 * seed + 1), make(CHANGED * size, 3 * seed + 2, **change)])
    for budget in options.labels:
        seen = rows.assign(**{label: rows[label].where(np.arange(len(rows)) % size < budget)})
        table = monitor.estimate(seen, chunk_size=size)
        chunks = table.assign(claim=table["concept_shift"] != "", alert=table["status"] == "alert")
        healthy, changed = np.split(chunks.groupby("chunk")[["claim", "alert"]].any().to_numpy(), [HEALTHY])
        yield {
            "problem": problem,
            "labels a chunk": budget,
            "% of runs with a false claim": 100 * healthy[:, 0].any(),
            "% of chunks that alert": 100 * healthy[:, 1].mean(),
            "% of shifts found": 100 * changed[:, 0].any(),
            "chunks to find them": changed[:, 0].argmax() + 1 if changed[:, 0].any() else np.nan,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--method", default="doubly_robust")
    parser.add_argument("--labels", type=int, nargs="+", default=[25, 500])
    parser.add_argument("--chunk-size", type=int, default=500)
    parser.add_argument("--reference-rows", type=int, default=5_000)
    options = parser.parse_args()
    records = [
        r for name in options.problems for seed in range(options.runs) for r in run(name, seed, options)
    ]
    print(pd.DataFrame(records).groupby(["problem", "labels a chunk"]).mean().round(1).to_string())


if __name__ == "__main__":
    main()
