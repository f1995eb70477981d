"""Confidence optimal transport (Lu et al., 2023)."""

from scipy.stats import wasserstein_distance

from pape.baselines.accuracy_only import AccuracyOnly
from pape.baselines.transport import matched_costs
from pape.estimators.result import Result
from pape.learners.calibration import ClassCalibrators
from pape.metrics.rows import Reference, Rows, every_class


class COT(AccuracyOnly):
    """The error is the cost of moving the chunk's calibrated scores onto the reference's labels.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _fit(self, reference: Reference) -> None:
        self._calibrated = ClassCalibrators("isotonic", reference, self._terms)()
        self._shares = every_class(self._terms).mean(axis=0)

    def _estimate(self, chunk: Rows) -> Result:
        p = self._calibrated(chunk)
        if p.shape[1] == 1:  # A row may be split between the two labels.
            return self._result(
                {"accuracy": 1 - wasserstein_distance(p[:, 0], [0, 1], v_weights=self._shares)}
            )
        return self._result({"accuracy": 1 - matched_costs(p, self._shares).mean()})
