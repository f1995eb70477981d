"""CBPE and DLE on NannyML's own examples, ours against theirs, which runs as a black box.

python3.11 -m venv nannyml-env && nannyml-env/bin/pip install nannyml==0.13.1 statsmodels 'pandas<3'
python benchmarks/against_nannyml.py nannyml-env/bin/python

The binary rows are census records. The multiclass and regression ones are synthetic.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sizes import sized

SIZE, REPEATS = 2000, sized(5, 1)
CLASSES = ["highstreet_card", "prepaid_card", "upmarket_card"]
CAR_FEATURES = ["car_age", "km_driven", "price_new", "accident_count", "door_count", "fuel", "transmission"]
OF_CLASSIFIERS = ["accuracy", "f1", "roc_auc"]


class Example(NamedTuple):
    loader: str
    metrics: list[str]
    label: str
    prediction: str
    score: str | list[str]


EXAMPLES = {
    "binary": Example(
        "load_us_census_ma_employment_data", OF_CLASSIFIERS, "employed", "prediction", "predicted_probability"
    ),
    "multiclass": Example(
        "load_synthetic_multiclass_classification_dataset",
        OF_CLASSIFIERS,
        "y_true",
        "y_pred",
        [f"y_pred_proba_{name}" for name in CLASSES],
    ),
    "regression": Example("load_synthetic_car_price_dataset", ["mae", "rmse"], "y_true", "y_pred", "y_pred"),
}


def theirs(problem: str, reference: pd.DataFrame, production: pd.DataFrame) -> list[list[float]]:
    import nannyml

    _, metrics, label, prediction, score = EXAMPLES[problem]
    chunker = nannyml.SizeBasedChunker(SIZE, incomplete="keep")
    shared = {"metrics": metrics, "y_true": label, "y_pred": prediction, "chunker": chunker}
    if problem == "regression":
        estimator = nannyml.DLE(feature_column_names=CAR_FEATURES, **shared)
    else:
        columns = score if problem == "binary" else dict(zip(CLASSES, score, strict=True))
        estimator = nannyml.CBPE(y_pred_proba=columns, problem_type=f"classification_{problem}", **shared)
    table = estimator.fit(reference).estimate(production).filter(period="analysis").to_df()
    return table[[(metric, "value") for metric in metrics]].to_numpy().tolist()


def ours(
    problem: str, reference: pd.DataFrame, production: pd.DataFrame, **settings: object
) -> list[list[float]]:
    from pape import CBPE
    from pape.baselines import DLE

    _, metrics, label, prediction, score = EXAMPLES[problem]

    def inputs(rows: pd.DataFrame) -> dict[str, object]:
        if problem == "regression":
            return {"X": rows[CAR_FEATURES], "scores": rows[score]}
        return {"X": None, "scores": rows[score], "predictions": rows[prediction]}

    method = DLE if problem == "regression" else CBPE
    estimator = method(metrics, problem=problem, **settings).fit(y=reference[label], **inputs(reference))
    chunks = (production.iloc[start : start + SIZE] for start in range(0, len(production), SIZE))
    results = (estimator.estimate(**inputs(chunk)) for chunk in chunks)
    return [[result[metric].value for metric in metrics] for result in results]


SIDES = {"theirs": theirs, "ours": ours, "bare": partial(ours, confidence=None, diagnostics=False)}


def time_one_side(side: str, problem: str, folder: Path) -> None:
    """Runs in that side's own environment. The fastest repeat leaves the imports out."""
    if side == "theirs":
        import nannyml

        tables = getattr(nannyml, EXAMPLES[problem].loader)()
        for name, table in zip(("reference", "production"), tables, strict=False):
            table.to_parquet(folder / name)
    reference, production = (pd.read_parquet(folder / name) for name in ("reference", "production"))
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        values = SIDES[side](problem, reference, production)
        seconds.append(time.process_time() - started)
    np.savez(folder / side, seconds=min(seconds), values=values)


def compare(problem: str, their_python: str) -> None:
    environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for side in SIDES:
            python = their_python if side == "theirs" else sys.executable
            command = [python, "-W", "ignore", __file__, side, problem, folder]
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        slow, fast, bare = (dict(np.load(Path(folder, f"{side}.npz"))) for side in SIDES)
    print(
        f"{problem}, fit and {len(fast['values'])} chunks: NannyML {slow['seconds']:.2f} s, "
        f"pape {fast['seconds']:.2f} s, {slow['seconds'] / fast['seconds']:.1f} times as fast; "
        f"without intervals and diagnostics, {slow['seconds'] / bare['seconds']:.1f} times. "
        f"Largest relative difference: {np.abs(fast['values'] / slow['values'] - 1).max():.1g}"
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case [python]:
            for problem in EXAMPLES:
                compare(problem, python)
        case [side, problem, folder]:
            time_one_side(side, problem, Path(folder))
        case _:
            sys.exit(__doc__)
