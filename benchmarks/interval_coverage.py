"""Coverage of 95% intervals under synthetic covariate shift with known truth. It takes about ten minutes."""

import argparse

import pandas as pd
from joblib import Parallel, delayed

from pape import PAPE, DoublyRobust
from pape.experiments.coverage import simulate_coverage

SIZES, SHIFTS = [200, 2000], [0, 0.5, 1]
REFERENCES = {5_000: 100, 50_000: 30}  # A small reference's luck matters more, so it is drawn more often.


def simulate(method: type, rows: int, n_references: int, seed: int) -> pd.DataFrame:
    estimator = method(categorical=["region"], diagnostics=False)
    table = simulate_coverage(estimator, rows, SIZES, SHIFTS, n_references, seed)
    return table.assign(method=method.__name__, rows=rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=7, help="0, 1 and 5 were used in tuning")
    parser.add_argument("--share", type=float, default=1, help="of the references, for a quicker look")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    table = pd.concat(
        Parallel(options.jobs)(
            delayed(simulate)(method, rows, round(n * options.share), options.seed)
            for method in (PAPE, DoublyRobust)
            for rows, n in REFERENCES.items()
        )
    )
    for columns in ("metric", ["shift", "metric"]):
        print((100 * table.pivot_table("covered", ["method", "rows", "size"], columns)).round(1).to_string())
    widths = (
        table.query("shift == 0")
        .groupby(["method", "rows", "size", "metric"])[["width", "noise_width"]]
        .mean()
    )
    print("Unshifted width over that of label noise alone")
    print((widths["width"] / widths["noise_width"]).unstack().round(2))


if __name__ == "__main__":
    main()
