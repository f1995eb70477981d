"""Notice scores that are not those of the reference's model. Every estimate takes them at their word."""

import numpy as np

from pape.base.arrays import Floats
from pape.metrics.rows import Rows
from pape.shift.diagnostics import Shift

_BINS = 10
# The weights fall short of a real shift, which moves the scores too, so only a gross misfit counts.
_TOLERATED_DISTANCE, _TOLERATED_PER_SHIFT, _TOLERATED_NOISE = 0.1, 0.5, 4.0
_FEWEST_ROWS = 20


def _share_certain(scores: Floats) -> float:
    return float(np.mean((scores == 0) | (scores == 1)))


class ScoreCheck:
    def __init__(self, reference: Rows) -> None:
        # Midway between neighbouring scores, so that rounding cannot move a tied block across an edge.
        distinct = np.unique(reference.scores)
        above = np.searchsorted(distinct, np.quantile(reference.scores, np.arange(1, _BINS) / _BINS), "right")
        above = np.unique(above[above < len(distinct)])
        self._edges = (distinct[above - 1] + distinct[above]) / 2
        self._bins = np.searchsorted(self._edges, reference.scores)
        self._often_certain = _share_certain(reference.scores) > 0.1

    def warnings(self, scores: Floats, shift: Shift | None) -> list[str]:
        if len(scores) >= _FEWEST_ROWS and not self._often_certain and _share_certain(scores) == 1:
            return [
                "Every score is 0 or 1, unlike the reference's, so the estimate is too confident. "
                "Pass the model's probabilities, not its predicted classes."
            ]
        if shift and self._misfit(scores, shift) > 0:
            return [
                "The scores have changed more than the features explain. If the model was retrained or "
                "recalibrated, score the reference with the new one. Otherwise one of its inputs may be left out."
            ]
        return []

    def _misfit(self, scores: Floats, shift: Shift) -> float:
        """The total variation distance from the reweighted reference's scores, less what is tolerated."""
        count, found = len(self._edges) + 1, shift.diagnostics
        expected = np.bincount(self._bins[shift.rows], shift.weights, count) / shift.weights.sum()
        observed = np.bincount(np.searchsorted(self._edges, scores), minlength=count) / len(scores)
        noise = np.sqrt(1 / len(scores) + 1 / found.effective_sample_size) / 2
        tolerated = _TOLERATED_DISTANCE + _TOLERATED_PER_SHIFT * found.shift + _TOLERATED_NOISE * noise
        return float(np.abs(observed - expected).sum() / 2 - tolerated)
