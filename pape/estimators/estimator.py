"""The base of label-free methods, which judge each chunk on its own."""

from typing import Any

from pape.estimators.method import Method
from pape.estimators.result import Result
from pape.metrics.rows import Rows


class Estimator(Method):
    """Subclasses give `_fit` and `_estimate`, which see only checked arrays."""

    def estimate(self, X: Any, scores: Any, predictions: Any = None) -> Result:
        """Estimate the metrics on one chunk of unlabelled rows."""
        return self._estimate(self._read_chunk(X, scores, predictions))

    def _estimate(self, chunk: Rows) -> Result:
        raise NotImplementedError
