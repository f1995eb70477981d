"""Label-shift correction by expectation maximisation (Saerens et al., 2002)."""

from pape.base.arrays import Floats
from pape.baselines.label_shift import LabelShift
from pape.metrics.rows import Rows

_MAX_STEPS, _TOLERANCE = 1000, 1e-7  # Set by hand.


class LabelShiftEM(LabelShift):
    """The classes' shares are those that equal the means of the scores moved to them.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _shares(self, chunk: Rows, p: Floats) -> Floats:
        shares = self._reference_shares
        for _ in range(_MAX_STEPS):
            previous, shares = shares, self._moved(p, shares).mean(axis=0)
            if abs(shares - previous).max() < _TOLERANCE:
                break
        return shares
