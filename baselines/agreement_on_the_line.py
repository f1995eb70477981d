"""Agreement-on-the-line, in the form ALine-D (Baek, Jiang, Raghunathan and Kolter, 2022)."""

from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from pape.base.arrays import Floats
from pape.baselines.several_models import SeveralModels
from pape.estimators.needs import CLASSIFIERS, Needs

_AGREEMENTS = 0.05, 0.98  # The authors' filter. Beyond these, the probit magnifies a few rows.
_PAIRS_FOR_SLOPE = 3  # as many as three models have. Set by hand, not tuned.


class AgreementOnTheLine(SeveralModels):
    """On the probit scale, pairs' agreement on a chunk is taken to be linear in their agreement on the reference.

    Accuracy is taken to follow the same line. Each pair then gives an equation for the mean of its two accuracies,
    and least squares solves them. It needs three models, and was proposed for dozens of neural networks.

    As its authors do, it drops pairs that agree on over 98% or under 5% of the reference or of the chunk. A few
    models may then leave too few pairs, and these rules are ours. With under three pairs, the slope is 1. With
    none, all pairs give the intercept. Of several solutions, the one nearest to the line (ALine-S) is taken.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS, other_models=2)

    def _accuracy(self, predictions: np.ndarray) -> float:
        pairs = np.array(list(combinations(range(len(predictions)), 2)))
        sides = self._reference_predictions, predictions
        agreements = np.array([[np.mean(side[i] == side[j]) for i, j in pairs] for side in sides])
        in_range = np.all((agreements >= _AGREEMENTS[0]) & (agreements <= _AGREEMENTS[1]), axis=0)
        kept = in_range if in_range.any() else ~in_range
        before, after = map(_probit, agreements[:, kept], (side.shape[1] for side in sides))
        has_slope = in_range.sum() >= _PAIRS_FOR_SLOPE and np.ptp(before)
        slope = np.polyfit(before, after, 1)[0] if has_slope else 1.0
        intercepts = after - slope * before

        accuracy = np.mean(self._reference_predictions[0] == self.reference_.labels)
        on_line = slope * _probit(accuracy, len(self.reference_)) + intercepts.mean()
        pair_means = np.eye(len(predictions))[pairs[kept]].mean(axis=1)
        off_line = np.linalg.lstsq(pair_means, intercepts - intercepts.mean())[0]
        return float(ndtr(on_line + off_line[0]))


def _probit(shares: Floats, n_rows: int) -> Floats:
    """Half a row keeps a share of 0 or 1 finite."""
    return ndtri(np.clip(shares, 0.5 / n_rows, 1 - 0.5 / n_rows))
