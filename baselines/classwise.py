"""The base of methods that estimate how often each predicted class is right (arXiv 2507.22776)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pape.base.arrays import Floats
from pape.estimators.base import Estimator
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.metrics.confusion import CellMetric
from pape.metrics.definitions import Metric, MetricSpecs, evaluate
from pape.metrics.rows import Rows


def confidences_in(rows: Rows, predicted: bool) -> Floats:
    """The score of the predicted class, on the rows with that prediction."""
    scores = rows.scores[rows.predictions == predicted]
    return scores if predicted else 1 - scores


@dataclass(eq=False, repr=False)
class Classwise(Estimator):
    """The positive and negative predictive values fill a whole confusion matrix."""

    metrics: MetricSpecs = ("accuracy", "f1")

    needs: ClassVar[Needs] = Needs(problems=("binary",))

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return isinstance(metric, CellMetric)

    def _share_right(
        self, confidences: Floats, reference_confidences: Floats, reference_share: float
    ) -> float:
        raise NotImplementedError

    def _estimate(self, chunk: Rows) -> Result:
        p = np.empty(len(chunk))
        for predicted in np.unique(chunk.predictions):
            confidences = confidences_in(chunk, predicted)
            right = self.reference_.labels[self.reference_.predictions == predicted] == predicted
            if len(right):
                share = self._share_right(
                    confidences, confidences_in(self.reference_, predicted), right.mean()
                )
            else:
                share = float(confidences.mean())  # The reference has no such prediction to learn from.
            p[chunk.predictions == predicted] = share if predicted else 1 - share
        return self._result(evaluate(self.metrics_, chunk, p.clip(0, 1)))
