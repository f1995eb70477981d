"""Measure how often intervals hold the realized value, on synthetic covariate shift with known truth."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pape.estimators.estimator import Estimator
from pape.experiments.datasets.world import World, model_scores
from pape.metrics.definitions import evaluate
from pape.metrics.rows import Rows

_RELABELLINGS = 100


def simulate_coverage(
    estimator: Estimator,
    reference_rows: int,
    chunk_sizes: Sequence[int],
    shifts: Sequence[float],
    n_references: int,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each reference, chunk size, shift and metric, with the share of relabellings `covered`.

    An estimate does not depend on the chunk's labels, so each is checked against many draws of them.
    """
    records = []
    for repeat in range(n_references):
        rng = np.random.default_rng([seed, reference_rows, repeat])
        reference = World().sample(reference_rows, rng)
        estimator.fit(reference.features, reference.labels, model_scores(reference.features))
        for size in chunk_sizes:
            for shift in shifts:
                records += [(repeat, size, shift, *row) for row in _check(estimator, World(shift), size, rng)]
    return pd.DataFrame(
        records, columns=["reference", "size", "shift", "metric", "covered", "width", "noise_width"]
    )


def _check(
    estimator: Estimator, world: World, size: int, rng: np.random.Generator
) -> Iterator[tuple[Any, ...]]:
    chunk = world.sample(size, rng)
    scores = model_scores(chunk.features)
    rows, draws = Rows.of(scores, scores > 0.5), rng.random((_RELABELLINGS, size)) < chunk.probabilities
    realized = pd.DataFrame(evaluate(estimator.metrics_, rows, labels) for labels in draws)
    for name, estimate in estimator.estimate(chunk.features, scores).items():
        covered = realized[name].between(estimate.lower, estimate.upper).mean()
        yield name, covered, estimate.upper - estimate.lower, 2 * 1.96 * realized[name].std()
