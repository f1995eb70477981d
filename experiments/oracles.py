"""Oracles are told the synthetic truth. They show what is attainable, and are never ranked."""

from typing import Any, ClassVar

from pape.estimators.adaptive import PAPE
from pape.estimators.estimator import Estimator
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.uncertainty.intervals import Outlook


class OracleWeights(PAPE):
    """PAPE with the true density ratio."""

    needs: ClassVar[Needs] = Needs(features=True, truth=True, problems=("binary",))

    def estimate(self, X: Any, scores: Any, predictions: Any = None, *, true_weights: Any = None) -> Result:  # type: ignore[override]
        return super().estimate(X, scores, predictions, weights=true_weights)


class OracleProbabilities(Estimator):
    """CBPE with the true P(y | x). What remains of its error is label noise."""

    needs: ClassVar[Needs] = Needs(truth=True, problems=("binary",))

    def estimate(
        self, X: Any, scores: Any, predictions: Any = None, *, true_probabilities: Any = None
    ) -> Result:
        chunk, p = self._read_chunk(X, scores, predictions), true_probabilities
        return self._result_from(Outlook(chunk, p, lambda g: float(g**2 @ (p * (1 - p)))))
