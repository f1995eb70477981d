"""Average confidence (Hendrycks and Gimpel, 2017)."""

import numpy as np

from pape.baselines.accuracy_only import AccuracyOnly
from pape.estimators.result import Result
from pape.learners.calibration import TemperatureScaling
from pape.metrics.rows import Reference, Rows


class AverageConfidence(AccuracyOnly):
    """The mean score of the predicted class, after temperature scaling on the reference, as in Lu et al. (2023).

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _fit(self, reference: Reference) -> None:
        self._scaled = TemperatureScaling(reference)

    def _estimate(self, chunk: Rows) -> Result:
        predicted = self._scaled(chunk.scores)[np.arange(len(chunk)), chunk.predictions.astype(int)]
        return self._result({"accuracy": predicted.mean()})
