"""Generalization disagreement equality (Jiang, Nagarajan, Baek and Kolter, 2022)."""

from typing import ClassVar

import numpy as np

from pape.baselines.several_models import SeveralModels
from pape.estimators.needs import CLASSIFIERS, Needs


class Disagreement(SeveralModels):
    """The error rate is the share of rows on which another model disagrees, averaged over the other models.

    The claim is for runs of one training procedure with different seeds, whose ensemble is calibrated.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS, other_models=1)

    def _accuracy(self, predictions: np.ndarray) -> float:
        return float(np.mean(predictions[1:] == predictions[0]))
