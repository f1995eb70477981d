"""A curve of thresholds, in words and as a short table."""

import numpy as np
import pandas as pd

from pape.estimators.thresholds import ThresholdChoice, ThresholdCurve
from pape.monitoring.output.phrases import number

_SHOWN = 12


def threshold_table(curve: ThresholdCurve) -> pd.DataFrame:
    """A column for each metric, at a few evenly spread places of the curve."""
    table = curve.table
    thresholds = table["threshold"].unique()
    shown = thresholds[np.unique(np.linspace(0, len(thresholds) - 1, _SHOWN).astype(int))]
    text = pd.DataFrame({"threshold": list(map(number, shown))})
    for metric, rows in table[table["threshold"].isin(shown)].groupby("metric", sort=False):
        text[metric] = list(map(_with_interval, rows["estimate"], rows["lower"], rows["upper"]))
    return text


def _with_interval(value: float, lower: float, upper: float) -> str:
    return f"{number(value)} ({number(lower)} to {number(upper)})" if lower < upper else number(value)


def describe_choice(choice: ThresholdChoice | None, metric: str, target: float, confidence: float) -> str:
    promise = f"a {metric} of {target:g} with {100 * confidence:g}% confidence"
    if choice is None:
        return f"No threshold gives {promise}."
    # In full, since rounding would move it past any scores that tie with it.
    return (
        f"Predicting positive above {choice.threshold!r} gives {promise}. "
        f"Expect a precision of {number(choice.precision)} and a recall of {number(choice.recall)}."
    )
