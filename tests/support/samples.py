"""Synthetic rows for the library's tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pape.experiments.datasets.world import World, model_scores


class Sample(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    scores: np.ndarray


def draw(n, seed=0, **world):
    sample = World(**world).sample(n, np.random.default_rng(seed))
    X = sample.features.assign(region=np.array(list("abcde"))[sample.features["region"]]).reset_index(
        drop=True
    )
    return Sample(X, sample.labels.astype(int), model_scores(X))


def values(result):
    return {name: estimate.value for name, estimate in result.items()}
