"""Stage 2: a monitored model's scores and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import TRAIN, Dataset
from pape.experiments.models.monitored import train_and_score


def store_scores(dataset: Dataset, model: str, settings: dict[str, Any], entry: Entry) -> None:
    outcomes = dataset.outcomes
    if f"score_{model}" in outcomes:
        scores = outcomes[f"score_{model}"].to_numpy()
    else:
        train = (outcomes["part"] == TRAIN).to_numpy()
        labels = outcomes["label"].to_numpy(dtype=bool)[train]
        if labels.all() or not labels.any():
            raise InputError(f"{model} needs train rows of both classes, or a column named score_{model}.")
        scores = np.full(len(outcomes), np.nan)
        features = dataset.features
        scores[~train] = train_and_score(
            model, settings, features[train], labels, features[~train], dataset.categorical
        )
    predictions = outcomes.get(f"prediction_{model}", scores > 0.5)
    entry.write(pd.DataFrame({"score": scores, "prediction": np.asarray(predictions) == 1}))
