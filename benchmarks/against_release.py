"""The harness against an earlier checkout of pape, on one machine in one run. It takes about eight minutes.

    git worktree add ../release 57fbab5
    python benchmarks/against_release.py ../release employment_ak.parquet

The table is the authors' Alaska file, with a `partition` column and their five models' scores.
"""

import argparse
import sys
import tempfile
from itertools import count
from pathlib import Path

import pandas as pd
from measuring import BENCH, Cost, measure

PUBLISHED = "methods=[test_set,reverse_testing,cot,atc,doc,cbpe,importance_weighting,pape]"
CASE = ["dataset", "model", "method", "chunk", "metric"]
REPEATS = 3


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", type=Path, help="the earlier checkout")
    parser.add_argument("table", type=Path)
    parser.add_argument("overrides", nargs="*", help="to cut `quick` down, for a first look")
    options = parser.parse_args()
    programs = {"release": [sys.executable, options.release.resolve() / "run.py"], "today": BENCH}
    table = ["experiment=table", f"table.path='{options.table.resolve()}'", "table.numeric=[AGEP]", PUBLISHED]

    with tempfile.TemporaryDirectory() as name:
        folder, caches = Path(name), count()

        def run(version: str, cache: object, *overrides: str) -> Cost:
            places = f"cache_dir=cache_{cache}", f"output_dir={version}"
            return measure(*programs[version], *places, *overrides, folder=folder)

        def fastest(label: str, cached: bool, *overrides: str) -> None:
            """The versions take turns, so that both meet the same load. The first turn compiles the kernels."""
            turns = [
                {
                    version: run(version, version if cached else next(caches), *overrides)
                    for version in programs
                }
                for _ in range(REPEATS)
            ]
            best = {
                version: min((turn[version] for turn in turns), key=lambda c: c.cpu) for version in programs
            }
            for version, cost in best.items():
                print(f"{f'{label}, {version}':<40}{cost}")
            print(f"{label}: {best['release'].cpu / best['today'].cpu:.2f} times less CPU", flush=True)
            old, new = (pd.read_parquet(folder / version / "estimates.parquet") for version in programs)
            gaps = (old.set_index(CASE)["estimate"] - new.set_index(CASE)["estimate"]).abs()
            print(f"Largest change of an estimate: {gaps.groupby('method').max().round(9).to_dict()}\n")

        fastest("The table", False, *table, "n_jobs=1")
        run("release", "release", *options.overrides, "n_jobs=2")
        one = run("today", next(caches), *options.overrides, "n_jobs=1")
        two = run("today", "today", *options.overrides, "n_jobs=2")
        print(f"{'quick, one worker':<40}{one}\n{'quick, two workers':<40}{two}")
        print(f"Two workers: {one.wall / two.wall:.2f} times as fast as one\n")
        fastest("quick from the cache", True, *options.overrides)


if __name__ == "__main__":
    main()
