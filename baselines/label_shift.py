"""The base of methods that assume that only the share of positives has changed."""

from pape.base.arrays import Floats
from pape.estimators.estimator import Estimator
from pape.estimators.result import Result
from pape.learners.calibration import Isotonic
from pape.metrics.definitions import evaluate
from pape.metrics.rows import Reference, Rows

_MIN_SHARE = 1e-6


class LabelShift(Estimator):
    """Move the calibrated scores to the chunk's estimated share of positives, and apply CBPE."""

    def _fit(self, reference: Reference) -> None:
        self._curve = Isotonic(reference.scores, reference.labels)()
        self._reference_share = float(reference.labels.mean())

    def _positive_share(self, chunk: Rows, p: Floats) -> float:
        raise NotImplementedError

    def _moved(self, p: Floats, share: float) -> Floats:
        share = min(max(share, _MIN_SHARE), 1 - _MIN_SHARE)
        positive = p * share / self._reference_share
        return positive / (positive + (1 - p) * (1 - share) / (1 - self._reference_share))

    def _estimate(self, chunk: Rows) -> Result:
        p = self._curve(chunk.scores)
        return self._result(evaluate(self.metrics_, chunk, self._moved(p, self._positive_share(chunk, p))))
