"""Confidence optimal transport (Lu et al., 2023)."""

from scipy.stats import wasserstein_distance

from pape.baselines.accuracy_only import AccuracyOnly
from pape.estimators.result import Result
from pape.learners.calibration import Isotonic
from pape.metrics.rows import Reference, Rows


class COT(AccuracyOnly):
    """The error is the cost of moving the chunk's calibrated scores onto the reference's labels."""

    def _fit(self, reference: Reference) -> None:
        self._curve = Isotonic(reference.scores, reference.labels)()
        self._class_counts = [(~reference.labels).sum(), reference.labels.sum()]

    def _estimate(self, chunk: Rows) -> Result:
        cost = wasserstein_distance(self._curve(chunk.scores), [0, 1], v_weights=self._class_counts)
        return self._result({"accuracy": 1 - cost})
