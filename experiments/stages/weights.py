"""Density-ratio weights. They depend on the features alone, so all models and methods share them."""

import time
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import Dataset
from pape.experiments.targets import instantiate
from pape.shift.density_ratio import build_density_ratio


def store_weights(dataset: Dataset, model: Any, seed: int, positions: range, entry: Entry) -> None:
    """A column for each chunk. Single precision halves the cache, and moves no estimate visibly."""
    coding, reference = dataset.reference_coding()
    ratio = build_density_ratio(instantiate(model), reference, coding.categorical, seed)
    started = time.process_time()
    weights = {
        str(position): ratio(coding.encode(dataset.features_at(dataset.chunks["rows"].iloc[position])))
        for position in positions
    }
    entry.write(pd.DataFrame(weights).astype(np.float32), seconds=time.process_time() - started)
