"""Time and peak memory of `pape estimate` as production grows.

    python benchmarks/monitoring_scale.py                       # 200,000 and 2,000,000 rows
    python benchmarks/monitoring_scale.py --rows 2000000 20000000

The reference is the 69,000 Massachusetts rows of 2016. Production is resampled from 2017 and 2018.
Flags that this script does not know go to `pape estimate`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

ROWS_PER_WRITE = 500_000
PAPE = [sys.executable, "-m", "pape"]


def write_tables(folder: Path, sizes: list[int], suffix: str) -> str:
    """Write the reference and a production file of each size. Return the categorical features."""
    import numpy as np
    import pyarrow as pa
    from lightgbm import LGBMClassifier
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    from pape.datasets import load_massachusetts

    rows = load_massachusetts()
    features, year = rows.drop(columns=["label", "year"]), rows.pop("year")
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(features[year == 2015], rows.label[year == 2015])
    rows["score"] = model.predict_proba(features)[:, 1]
    rows[year == 2016].to_parquet(folder / "reference.parquet", index=False)

    later = pa.Table.from_pandas(rows[year > 2016].drop(columns="label"), preserve_index=False)
    rng = np.random.default_rng(0)
    writer_type = CSVWriter if suffix == "csv" else ParquetWriter
    for size in sizes:
        with writer_type(folder / f"{size}.{suffix}", later.schema) as writer:
            for start in range(0, size, ROWS_PER_WRITE):
                writer.write_table(
                    later.take(rng.integers(len(later), size=min(ROWS_PER_WRITE, size - start)))
                )
    return ",".join(features.columns.drop("AGEP"))


def measure(*arguments: str | Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([*PAPE, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"pape {arguments[0]} failed")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return (
        time.perf_counter() - start,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * bytes_per_unit / 1e6,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    options, flags = parser.parse_known_args()

    print(f"pape --help: {min(measure('--help')[0] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, because children inherit their parent's peak memory.
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            categorical = pool.submit(write_tables, folder, options.rows, options.format).result()
        flags += ["--label", "label", "--score", "score", "--categorical", categorical]
        flags += ["--output", str(folder / "estimates.csv")]
        print(f"{'rows':>12} {'wall s':>8} {'CPU s':>8} {'peak MB':>8} {'memory ratio':>13}")
        peaks = []
        for size in options.rows:
            production = folder / f"{size}.{options.format}"
            wall, cpu, peak = measure("estimate", folder / "reference.parquet", production, *flags)
            peaks.append(peak)
            print(f"{size:>12,} {wall:>8.1f} {cpu:>8.1f} {peak:>8.0f} {peak / peaks[0]:>13.2f}", flush=True)


if __name__ == "__main__":
    main()
