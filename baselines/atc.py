"""Average thresholded confidence (Garg et al., 2022)."""

from typing import ClassVar

import numpy as np

from pape.base.arrays import Floats
from pape.estimators.base import Estimator
from pape.estimators.needs import CLASSIFIERS, Needs
from pape.estimators.result import Result
from pape.metrics.definitions import Metric, evaluate
from pape.metrics.rows import Reference, Rows


def threshold_for_share(confidences: Floats, share: float) -> float:
    """The value that this share of the confidences reaches."""
    ascending = np.append(np.sort(confidences), np.inf)
    return float(ascending[int((1 - share) * len(confidences))])


class ATC(Estimator):
    """The share of confidences above the threshold at which the reference's share equals its metric.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS)

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return (metric.low, metric.high, metric.higher_is_better) == (0, 1, True)

    def _fit(self, reference: Reference) -> None:
        self._thresholds = {
            name: np.nan if np.isnan(value) else threshold_for_share(reference.confidences, value)
            for name, value in evaluate(self.metrics_, reference, self._terms).items()
        }

    def _estimate(self, chunk: Rows) -> Result:
        return self._result(
            {
                name: np.nan if np.isnan(threshold) else float(np.mean(chunk.confidences >= threshold))
                for name, threshold in self._thresholds.items()
            }
        )
