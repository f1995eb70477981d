"""Synthetic rows for the library's tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pape.experiments.datasets.world import MulticlassWorld, RegressionWorld, World
from pape.problems.detection import coded_problem

WORLDS = {"binary": World, "multiclass": MulticlassWorld, "regression": RegressionWorld}


class Sample(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    scores: np.ndarray


def draw(n, seed=0, problem="binary", miscalibrated=False, **settings):
    world = WORLDS[problem](**settings)
    sample = world.sample(n, np.random.default_rng(seed))
    regions = np.array(list("abcde"))[sample.features["region"]]
    X = sample.features.assign(region=regions).reset_index(drop=True)
    return Sample(X, sample.labels * 1, world.scores(X, miscalibrated))


def values(result):
    return {name: estimate.value for name, estimate in result.items()}


def realized(metrics, y, scores, predictions=None, problem="binary"):
    """`metrics` are names, functions, or a fitted method's `metrics_`."""
    problem = coded_problem(problem, np.shape(scores)[-1])
    rows = problem.rows(
        scores, problem.read_predictions(None, scores) if predictions is None else predictions
    )
    return problem.realized(problem.metrics(metrics), rows, np.asarray(y))
