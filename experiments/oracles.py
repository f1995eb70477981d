"""Oracles are told the synthetic truth. They show what is attainable, and are never ranked."""

from dataclasses import dataclass
from typing import Any

from pape.base.arrays import Floats
from pape.estimators.adaptive import PAPE
from pape.estimators.estimator import Estimator
from pape.estimators.result import Result
from pape.uncertainty.intervals import Outlook


@dataclass(frozen=True)
class Truth:
    weights: Floats
    probabilities: Floats


class Oracle:
    def estimate_knowing(self, truth: Truth, X: Any, scores: Any, predictions: Any) -> Result:
        raise NotImplementedError


class OracleWeights(PAPE, Oracle):
    """PAPE with the true density ratio."""

    def estimate_knowing(self, truth: Truth, X: Any, scores: Any, predictions: Any) -> Result:
        return self.estimate(X, scores, predictions, weights=truth.weights)


class OracleProbabilities(Estimator, Oracle):
    """CBPE with the true P(y | x). What remains of its error is label noise."""

    def estimate_knowing(self, truth: Truth, X: Any, scores: Any, predictions: Any) -> Result:
        chunk, p = self._read_chunk(X, scores, predictions), truth.probabilities
        return self._result_from(Outlook(chunk, p, lambda g: float(g**2 @ (p * (1 - p)))))
