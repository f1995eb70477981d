"""Synthetic rows of a monitored model, with a known P(label | features)."""

import numpy as np
import pandas as pd
from scipy.special import expit

COLUMNS = {"label": "label", "score": "score"}


def make_rows(count, seed=0, spread=1.0, concept=1.0):
    """Calibrated at `concept=1`. A smaller `spread` brings rows nearer the boundary: a covariate shift."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(0, spread, count).round(3)
    city = rng.choice(["Köln", "Paris, FR", "Rome"], count)
    logit = 2.5 * risk + 0.5 * (city == "Rome")
    return pd.DataFrame(
        {
            "risk": risk,
            "income": rng.uniform(500, 9_000, count).round(2),
            "city": city,
            "score": expit(logit).round(4),
            "label": (rng.random(count) < expit(concept * logit)).astype(int),
        }
    )
