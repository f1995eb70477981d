"""Average thresholded confidence, for predicted positives and negatives apart."""

from pape.base.arrays import Floats
from pape.baselines.atc import threshold_for_share
from pape.baselines.classwise import Classwise


class ClasswiseATC(Classwise):
    """Each predictive value is the share of that side's confidences above its own threshold.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _share_right(
        self, confidences: Floats, reference_confidences: Floats, reference_share: float
    ) -> float:
        return float((confidences >= threshold_for_share(reference_confidences, reference_share)).mean())
