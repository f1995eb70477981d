"""Average confidence (Hendrycks and Gimpel, 2017)."""

import numpy as np

from pape.baselines.accuracy_only import AccuracyOnly
from pape.estimators.result import Result
from pape.metrics.rows import Rows


class AverageConfidence(AccuracyOnly):
    """The mean score of the predicted class, uncalibrated."""

    def _estimate(self, chunk: Rows) -> Result:
        return self._result({"accuracy": np.where(chunk.predictions, chunk.scores, 1 - chunk.scores).mean()})
