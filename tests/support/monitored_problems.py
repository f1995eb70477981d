"""Synthetic rows of a multiclass model and of a regression model, like those of `monitored_rows`."""

import numpy as np
import pandas as pd
from scipy.special import softmax

ANIMALS = ["Cat", "dog", "fox"]
MULTICLASS = {"label": "animal", "score": [f"p_{name}" for name in ANIMALS]}
REGRESSION = {"label": "price", "score": "forecast", "problem": "regression"}


def make_animals(count, seed=0, spread=1.0, concept=1.0):
    """Calibrated at `concept=1`. A smaller `spread` makes the rows harder."""
    rng = np.random.default_rng(seed)
    size, fur = rng.normal(0, spread, (2, count)).round(3)
    logits = 2 * np.column_stack([size, fur, -size - fur])
    drawn = (concept * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = dict(zip(MULTICLASS["score"], softmax(logits, axis=1).T, strict=True))
    return pd.DataFrame({"size": size, "fur": fur, **scores, "animal": np.take(ANIMALS, drawn)})


def make_prices(count, seed=0, shift=0.0, noise=1.0, offset=0.0):
    """Errors grow with `area`, which `shift` moves. `noise` and `offset` change the concept."""
    rng = np.random.default_rng(seed)
    area, age = rng.normal(shift, 1, count).round(3), rng.uniform(0, 50, count).round(1)
    forecast = (100 + 10 * area - age / 5).round(3)
    price = forecast + offset + noise * np.exp(area / 2) * rng.standard_t(6, count)
    return pd.DataFrame({"area": area, "age": age, "forecast": forecast, "price": price.round(3)})
