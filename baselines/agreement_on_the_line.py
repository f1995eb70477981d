"""Agreement-on-the-line, in the form ALine-D (Baek, Jiang, Raghunathan and Kolter, 2022)."""

from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from pape.base.arrays import Bools, Floats
from pape.baselines.several_models import SeveralModels
from pape.estimators.needs import CLASSIFIERS, Needs


class AgreementOnTheLine(SeveralModels):
    """On the probit scale, pairs' agreement on a chunk is taken to be linear in their agreement on the reference.

    Accuracy is taken to follow the same line. Each pair then gives an equation for the mean of its two accuracies,
    and least squares solves them. It needs three models, and was proposed for dozens of neural networks.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS, other_models=2)

    def _accuracy(self, predictions: np.ndarray) -> float:
        first, second = np.transpose(list(combinations(range(len(predictions)), 2)))
        before, after = (
            _probit_shares(side[first] == side[second]) for side in (self._reference_predictions, predictions)
        )
        slope = np.polyfit(before, after, 1)[0] if np.ptp(before) else 1.0
        models = np.eye(len(predictions))
        pair_means = (models[first] + models[second]) / 2
        accuracies = _probit_shares(self._reference_predictions == self.reference_.labels)
        solution = np.linalg.lstsq(pair_means, after + slope * (pair_means @ accuracies - before))[0]
        return float(ndtr(solution[0]))


def _probit_shares(flags: Bools) -> Floats:
    """Of each row. Half an example keeps a share of 0 or 1 finite."""
    half = 0.5 / flags.shape[1]
    return ndtri(flags.mean(axis=1).clip(half, 1 - half))
