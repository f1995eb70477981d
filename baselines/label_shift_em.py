"""Label-shift correction by expectation maximisation (Saerens et al., 2002)."""

from pape.base.arrays import Floats
from pape.baselines.label_shift import LabelShift
from pape.metrics.rows import Rows

_MAX_STEPS, _TOLERANCE = 1000, 1e-7


class LabelShiftEM(LabelShift):
    """The share of positives is the one that equals the mean of the scores moved to it."""

    def _positive_share(self, chunk: Rows, p: Floats) -> float:
        share = self._reference_share
        for _ in range(_MAX_STEPS):
            previous, share = share, float(self._moved(p, share).mean())
            if abs(share - previous) < _TOLERANCE:
                break
        return share
