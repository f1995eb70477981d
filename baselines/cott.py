"""Confidence optimal transport with thresholding (Lu et al., 2023)."""

import numpy as np

from pape.base.arrays import Floats
from pape.baselines.accuracy_only import AccuracyOnly
from pape.baselines.transport import matched_costs
from pape.estimators.result import Result
from pape.learners.calibration import TemperatureScaling
from pape.metrics.rows import Reference, Rows, every_class


class COTT(AccuracyOnly):
    """The error is the share of transport costs above the threshold that gives the reference's error.

    As its authors do, it first scales the scores by a temperature that is fitted on the reference.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _fit(self, reference: Reference) -> None:
        self._scaled = TemperatureScaling(reference)
        self._shares = every_class(self._terms).mean(axis=0)
        costs, accuracy = self._costs(reference.scores), np.mean(reference.labels == reference.predictions)
        self._threshold = np.quantile(costs, accuracy, method="inverted_cdf")
        # Costs that tie with the threshold count in part, so that the reference's error comes out exactly.
        self._tied_credit = (accuracy - np.mean(costs < self._threshold)) / np.mean(costs == self._threshold)

    def _costs(self, scores: Floats) -> Floats:
        return matched_costs(self._scaled(scores), self._shares)

    def _estimate(self, chunk: Rows) -> Result:
        costs = self._costs(chunk.scores)
        right = np.mean(costs < self._threshold) + self._tied_credit * np.mean(costs == self._threshold)
        return self._result({"accuracy": right})
