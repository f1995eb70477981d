"""Stage 3: one method's estimates for one scenario. The method gets the reference's labels and no others."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pape.estimators.duck_typing import call, read_estimates
from pape.experiments.backends.isolation import JobFailure
from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import REFERENCE, Dataset
from pape.experiments.oracles import Oracle, Truth
from pape.experiments.sweep.entrants import Method

COLUMNS = ["chunk", "metric", "estimate", "lower", "upper"]


@dataclass(frozen=True)
class BlockOfEstimates:
    positions: range
    entry: Entry
    weights: Entry | None


@dataclass
class Leftovers:
    """Blocks in which a chunk failed are not cached. Their other chunks still count in this run."""

    tables: list[pd.DataFrame] = field(default_factory=list)
    failures: list[tuple[int, JobFailure]] = field(default_factory=list)


class _Scenario:
    def __init__(self, dataset: Dataset, outputs: pd.DataFrame, method: Method, seed: int) -> None:
        self._dataset, self._metrics = dataset, method.metrics
        self._scores, self._predictions = (
            outputs["score"].to_numpy(),
            outputs["prediction"].to_numpy(dtype=int),
        )
        self._estimator = method.build(list(dataset.categorical), seed)
        rows = dataset.rows_of(REFERENCE)
        X, scores, predictions = self._inputs(rows)
        labels = dataset.outcomes["label"].to_numpy(dtype=int)[rows]
        call(self._estimator.fit, X, labels, scores, predictions=predictions)

    def _inputs(self, rows: np.ndarray) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        return (
            self._dataset.features.iloc[rows].reset_index(drop=True),
            self._scores[rows],
            self._predictions[rows],
        )

    def estimate(self, position: int, weights: np.ndarray | None) -> list[tuple[Any, ...]]:
        chunk = self._dataset.chunks.iloc[position]
        X, scores, predictions = self._inputs(chunk["rows"])
        if isinstance(self._estimator, Oracle):
            probabilities = self._dataset.outcomes["true_probability"].to_numpy()[chunk["rows"]]
            truth = Truth(chunk["true_weights"], probabilities)
            result = self._estimator.estimate_knowing(truth, X, scores, predictions)
        else:
            result = call(self._estimator.estimate, X, scores, predictions=predictions, weights=weights)
        estimates = read_estimates(result)
        if estimates and estimates.keys().isdisjoint(self._metrics):
            raise ValueError(
                f"estimate returned {list(estimates)}, but the run's metrics are {self._metrics}."
            )
        return [(chunk["chunk"], name, *estimates[name]) for name in self._metrics if name in estimates]


def store_estimates(
    dataset: Dataset, outputs: pd.DataFrame, method: Method, seed: int, blocks: Sequence[BlockOfEstimates]
) -> Leftovers:
    started = time.process_time()
    scenario = _Scenario(dataset, outputs, method, seed)
    fit_seconds, leftovers = time.process_time() - started, Leftovers()
    for block in blocks:
        shared = block.weights.read() if block.weights else None
        started, records, failures = time.process_time(), [], []
        for position in block.positions:
            weights = None if shared is None else shared[str(position)].to_numpy(dtype=float)
            try:
                records += scenario.estimate(position, weights)
            except Exception as error:
                failures.append(
                    (int(dataset.chunks["chunk"].iloc[position]), JobFailure.from_exception(error))
                )
        seconds = time.process_time() - started + (block.weights.notes()["seconds"] if block.weights else 0)
        table = pd.DataFrame(records, columns=COLUMNS).replace([np.inf, -np.inf], np.nan)
        if failures:
            leftovers.tables.append(table)
            leftovers.failures += failures
        else:
            block.entry.write(table, fit_seconds=fit_seconds, seconds=seconds)
    return leftovers
