"""The estimator to pick: ours, not the paper's."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import expit

from pape.base.arrays import Floats
from pape.estimators.estimator import Estimator
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.learners import outcome
from pape.metrics.rows import Reference, Rows
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.intervals import Outlook

_NOISE_LEVEL = 1.0  # James and Stein's k - 2, for the correction's three terms


class DoublyRobust(Estimator):
    """Model the label from features and score once; for each chunk, correct that on the reweighted reference.

    With a large reference, the confusion matrix is right if either the model or the weights are.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((5_000, 1))
    >>> estimator = DoublyRobust(["accuracy"]).fit(X, rng.random(5_000) < X[:, 0], X[:, 0])
    >>> chunk = rng.uniform(0.6, 1, (1_000, 1))
    >>> round(estimator.estimate(chunk, chunk[:, 0])["accuracy"].value, 1)
    0.8
    """

    needs: ClassVar[Needs] = Needs(features=True, effort=2)
    _parts: ClassVar[Sequence[outcome.Part]] = (outcome.linear, outcome.trees)

    def _fit(self, reference: Reference) -> None:
        assert self._detector is not None
        self._model = outcome.OutcomeModel(reference, self._is_categorical, self._parts, self._seed)
        raked = reference.take(self._detector.raked)
        p = expit(self._model.reference_log_odds[self._detector.raked])
        self._basis, self._residuals, self._slopes = _correction_basis(raked), raked.labels - p, p * (1 - p)
        self._errors = ErrorModel(raked, p)

    def _estimate(self, chunk: Rows) -> Result:
        assert self._detector is not None
        shift = self._detector.examine(chunk.features)
        step, chi_square = self._correction(shift.weights)
        log_odds, correction = self._model.log_odds(chunk), step @ _correction_basis(chunk)
        kept = self._share_to_keep(chi_square)
        p = expit(log_odds + kept * correction)
        noise = self._errors.variance(chunk, p, shift.weights)
        # What was put down to noise may have been real, so it widens the interval.
        doubt = expit(log_odds + correction) - p
        return self._result_from(Outlook(chunk, p, lambda g: noise(g) + float(g @ doubt) ** 2), shift)

    def _correction(self, weights: Floats) -> tuple[Floats, float]:
        """One Newton step of a weighted logistic recalibration, and the evidence that it is needed."""
        weighted = self._basis * weights
        gradient, prior = weighted @ self._residuals, np.eye(len(weighted))  # keeps an empty side's step at 0
        curvature = (weighted * self._slopes) @ self._basis.T + prior
        noise = (weighted * self._slopes) @ weighted.T + prior
        return np.linalg.solve(curvature, gradient), float(gradient @ np.linalg.solve(noise, gradient))

    def _share_to_keep(self, chi_square: float) -> float:
        """James-Stein shrinkage: none of a correction that is within noise, and nearly all of a clear one."""
        return 1 - _NOISE_LEVEL / max(chi_square, _NOISE_LEVEL)


def _correction_basis(rows: Rows) -> Floats:
    """A level for each predicted class balances the confusion matrix; a slope in the score, the ranking."""
    return np.array([rows.predictions, ~rows.predictions, 4 * rows.scores - 2], dtype=float)
