"""Memory of a California-sized dataset, and from it a projection of the whole sweep with four models.

    python benchmarks/full_sweep.py chunks.csv

The file lists `reference_chunks` and `production_chunks` for each published dataset. Rows are resampled from
Massachusetts employment, and only a few chunks of each dataset are estimated. It takes about ten minutes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import BENCH, measure

from pape.datasets import load_massachusetts

SIZE, MIN_REFERENCE_CHUNKS = 2000, 3
REFERENCE_ROWS = [16_000, 376_000]
PARTITION = ["train", "reference", "production", "production"]  # a year each


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.parquet")) / 1e6


def unit_costs(rows: int, folder: Path) -> dict[str, float]:
    """CPU seconds and megabytes of cache: once a dataset, and for each chunk with all its models."""
    table = load_massachusetts().drop(columns="year").sample(4 * rows, replace=True, random_state=0)
    table.assign(partition=np.repeat(PARTITION, rows)).to_parquet(folder / "rows.parquet", index=False)
    command = [*BENCH, "experiment=table", "table.path=rows.parquet", "table.numeric=[AGEP]", "n_jobs=1"]
    whole, from_cache = (measure(*command, f"chunks.step={rows // 4}", folder=folder) for _ in range(2))
    print(f"{rows:>7,} reference rows, one worker: {whole}", flush=True)

    costs = pd.read_parquet(folder / "results/table/costs.parquet")
    chunks, seconds = costs["chunks"].max(), costs.groupby("method")["estimate_seconds"].sum()
    # Each model's importance weighting and PAPE are charged for the same weights.
    weights = seconds.pop("importance_weighting") / costs["model"].nunique()
    seconds["pape"] -= weights * costs["model"].nunique()
    reverse = seconds.pop("reverse_testing")  # It also runs on each of the reference's own chunks.
    on_chunks, on_weights = seconds.sum() + weights, megabytes(folder / "cache/v1/weights")
    return {
        "seconds": whole.cpu - from_cache.cpu - on_chunks - reverse,
        "seconds_a_chunk": on_chunks / chunks,
        "seconds_a_reverse_test": reverse / (chunks + rows // SIZE),
        "megabytes": megabytes(folder / "cache") - on_weights,
        "megabytes_a_chunk": on_weights / chunks,
    }


def main(chunks_file: str) -> None:
    published = pd.read_csv(chunks_file).query("reference_chunks >= @MIN_REFERENCE_CHUNKS")
    own, scored = published["reference_chunks"].to_numpy(), published["production_chunks"].to_numpy()
    measured = []
    for rows in REFERENCE_ROWS:
        with tempfile.TemporaryDirectory() as folder:
            measured.append(unit_costs(rows, Path(folder)))
    costs = pd.DataFrame(measured, REFERENCE_ROWS)
    print(costs.round(2).to_string())
    unit = {name: np.interp(own * SIZE, REFERENCE_ROWS, costs[name]) for name in costs}
    seconds = (
        unit["seconds"] + unit["seconds_a_chunk"] * scored + unit["seconds_a_reverse_test"] * (own + scored)
    )
    disk = unit["megabytes"] + unit["megabytes_a_chunk"] * scored
    print(
        f"Projected for {len(published)} datasets, {own.sum() * SIZE:,} reference rows and {scored.sum():,} chunks: "
        f"{seconds.sum() / 3600:.1f} CPU hours and {disk.sum() / 1000:.1f} GB of cache"
    )


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
