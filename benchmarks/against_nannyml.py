"""CBPE on NannyML's Massachusetts example, ours against theirs, which runs as a black box.

python3.11 -m venv nannyml-env && nannyml-env/bin/pip install nannyml==0.13.1 statsmodels
python benchmarks/against_nannyml.py nannyml-env/bin/python
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

METRICS, SIZE, REPEATS = ["accuracy", "f1", "roc_auc"], 2000, 3


def theirs(reference: pd.DataFrame, production: pd.DataFrame) -> list[list[float]]:
    import nannyml

    estimator = nannyml.CBPE(
        metrics=METRICS,
        y_true="employed",
        y_pred="prediction",
        y_pred_proba="predicted_probability",
        problem_type="classification_binary",
        chunker=nannyml.SizeBasedChunker(SIZE, incomplete="keep"),
    )
    table = estimator.fit(reference).estimate(production).filter(period="analysis").to_df()
    return table[[(metric, "value") for metric in METRICS]].to_numpy().tolist()


def ours(reference: pd.DataFrame, production: pd.DataFrame) -> list[list[float]]:
    from pape import CBPE

    estimator = CBPE(METRICS).fit(
        None, reference.employed, reference.predicted_probability, reference.prediction
    )
    chunks = (production.iloc[start : start + SIZE] for start in range(0, len(production), SIZE))
    results = (estimator.estimate(None, chunk.predicted_probability, chunk.prediction) for chunk in chunks)
    return [[result[metric].value for metric in METRICS] for result in results]


def time_one_side(side: str, folder: Path) -> None:
    """Runs in that side's own environment. The fastest repeat leaves the imports out."""
    if side == "theirs":
        import nannyml

        tables = nannyml.load_us_census_ma_employment_data()
        for name, table in zip(("reference", "production"), tables, strict=False):
            table.to_parquet(folder / name)
    reference, production = (pd.read_parquet(folder / name) for name in ("reference", "production"))
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        values = {"theirs": theirs, "ours": ours}[side](reference, production)
        seconds.append(time.process_time() - started)
    np.savez(folder / side, seconds=min(seconds), values=values)


def main(their_python: str) -> None:
    environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for side, python in (("theirs", their_python), ("ours", sys.executable)):
            subprocess.run([python, "-W", "ignore", __file__, side, folder], env=environment, check=True)
        slow, fast = (dict(np.load(Path(folder, f"{side}.npz"))) for side in ("theirs", "ours"))
    print(
        f"Fit and {len(fast['values'])} chunks: NannyML {slow['seconds']:.2f} s, pape {fast['seconds']:.2f} s"
    )
    print(f"{slow['seconds'] / fast['seconds']:.1f} times faster")
    print(f"Largest difference: {np.abs(slow['values'] - fast['values']).max():.1g}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [python]:
            main(python)
        case [side, folder]:
            time_one_side(side, Path(folder))
        case _:
            sys.exit(__doc__)
