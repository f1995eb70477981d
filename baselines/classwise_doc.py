"""Difference of confidences, for predicted positives and negatives apart."""

from pape.base.arrays import Floats
from pape.baselines.classwise import Classwise


class ClasswiseDoC(Classwise):
    """Each predictive value moves as much as that side's mean confidence.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _share_right(
        self, confidences: Floats, reference_confidences: Floats, reference_share: float
    ) -> float:
        return float(reference_share + confidences.mean() - reference_confidences.mean())
