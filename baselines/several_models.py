"""The base of methods that estimate accuracy from how often models agree."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pape.base.names import quoted
from pape.baselines.accuracy_only import AccuracyOnly
from pape.errors import InputError
from pape.estimators.result import Result
from pape.metrics.rows import Rows
from pape.problems.inputs import require_length


class SeveralModels(AccuracyOnly):
    """`other_scores` maps each other model's name to its scores on the same rows, in the form of `scores`."""

    def fit(
        self,
        X: Any,
        y: Any,
        scores: Any,
        predictions: Any = None,
        other_scores: Any = None,
        *,
        sample_weight: Any = None,
    ) -> Self:
        if not isinstance(other_scores, Mapping) or len(other_scores) < self.needs.other_models:
            raise InputError(
                f"{type(self).__name__} needs the scores of at least {self.needs.other_models + 1} models. "
                "Pass the others' as other_scores, a dict from each one's name to its scores."
            )
        super().fit(X, y, scores, predictions, sample_weight=sample_weight)
        self._others = list(other_scores)
        self._reference_predictions = self._predictions(self.reference_, other_scores)
        return self

    def estimate(
        self,
        X: Any,
        scores: Any,
        predictions: Any = None,
        other_scores: Any = None,
        *,
        sample_weight: Any = None,
    ) -> Result:
        predictions = self._predictions(self._read_chunk(X, scores, predictions, sample_weight), other_scores)
        return self._result({"accuracy": self._accuracy(predictions)})

    def _accuracy(self, predictions: np.ndarray) -> float:
        """From a row of predictions for each model, the monitored one first."""
        raise NotImplementedError

    def _predictions(self, rows: Rows, other_scores: Any) -> np.ndarray:
        if not isinstance(other_scores, Mapping) or set(other_scores) != set(self._others):
            raise InputError(
                f"other_scores must hold the scores of {quoted(self._others)}, as it did in fit."
            )
        predictions = [rows.predictions]
        for name in self._others:
            scores = self.problem_.read_scores(other_scores[name], f"other_scores[{name!r}]")
            require_length(scores, f"other_scores[{name!r}]", len(rows))
            predictions.append(self.problem_.read_predictions(None, scores))
        return np.array(predictions)
