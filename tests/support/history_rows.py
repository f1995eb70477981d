"""Synthetic weeks of rows with ids and dates, and histories that are quick to start."""

import shutil

import numpy as np
import pandas as pd
from monitored_rows import make_rows

from pape import History

MONDAY = pd.Timestamp("2024-01-01")
SETTINGS = {"label": "label", "score": "score", "id": "key", "timestamp": "at"}
DROP = {"spread": 0.15}


def week(number, count=350, make=make_rows, **shift):
    days = pd.to_timedelta(7 * number + np.arange(count) * 7 // count, unit="D")
    keys = [f"w{number}-{place:04}" for place in range(count)]
    return make(count, seed=1_000 + number, **shift).assign(key=keys, at=MONDAY + days)


def weeks(numbers, **settings):
    return pd.concat([week(number, **settings) for number in numbers], ignore_index=True)


def unlabelled(rows):
    return rows.drop(columns="label")


def labels_of(rows):
    return rows[["key", "label"]]


def start(folder, method="cbpe", **settings):
    settings = SETTINGS | {"period": "week", "metrics": ["accuracy", "f1"]} | settings
    return History.init(folder, weeks(range(-6, 0)), method=method, **settings)


def copy_of(history, folder):
    """It shares the trained method."""
    copy = History(shutil.copytree(history.path, folder))
    copy._monitor = history._monitor
    return copy


def by_period(history, column):
    return history.report().query("metric == 'accuracy'")[column].tolist()
