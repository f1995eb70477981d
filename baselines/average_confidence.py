"""Average confidence (Hendrycks and Gimpel, 2017)."""

import numpy as np

from pape.baselines.accuracy_only import AccuracyOnly
from pape.estimators.result import Result
from pape.metrics.rows import Rows, every_class


class AverageConfidence(AccuracyOnly):
    """The mean score of the predicted class, uncalibrated.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _estimate(self, chunk: Rows) -> Result:
        predicted = every_class(chunk.scores)[np.arange(len(chunk)), chunk.predictions.astype(int)]
        return self._result({"accuracy": predicted.mean()})
