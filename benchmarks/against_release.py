"""The published methods against an earlier checkout of pape, with start-up and report, on one machine in one run.

    git worktree add ../release e4cd6bb
    python benchmarks/against_release.py ../release employment_ak.parquet

The table is the authors' Alaska file, with a `partition` column and their five models' scores.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import BENCH, measure

PUBLISHED = "methods=[test_set,reverse_testing,cot,atc,doc,cbpe,importance_weighting,pape]"
CASE = ["dataset", "model", "method", "chunk", "metric"]
REPEATS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path, help="the earlier checkout")
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    programs = {"release": [sys.executable, options.release.resolve() / "run.py"], "today": BENCH}
    table = ["experiment=table", f"table.path='{options.table.resolve()}'", "table.numeric=[AGEP]", PUBLISHED]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        costs = {version: [] for version in programs}
        for turn in range(REPEATS):  # They take turns, so that both meet the same load. The first compiles.
            for version, program in programs.items():
                places = f"cache_dir=cache_{version}_{turn}", f"output_dir={version}"
                costs[version].append(measure(*program, *places, *table, "n_jobs=1", folder=folder).cpu)
        old, new = (pd.read_parquet(folder / version / "estimates.parquet") for version in programs)
    before, now = map(min, costs.values())
    print(f"The release: {before:.1f} CPU s. Today: {now:.1f}, {before / now:.2f} times as fast.")
    gaps = (old.set_index(CASE)["estimate"] - new.set_index(CASE)["estimate"]).abs()
    print(f"Largest change of an estimate: {gaps.groupby('method').max().round(9).to_dict()}")


if __name__ == "__main__":
    main()
