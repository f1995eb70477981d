"""The estimator to pick: ours, not the paper's."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import expit

from pape import outcome
from pape.estimator import Estimator
from pape.intervals import Outlook
from pape.result import Result
from pape.rows import Floats, Reference, Rows
from pape.uncertainty import ErrorModel

_USUAL_MISFIT = 0.06  # in log-odds: how far the outcome model tends to be off on a shifted chunk
_NOISE_DEVIATIONS = 2.0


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

    needs_features: ClassVar[bool] = True
    _parts: ClassVar[Sequence[outcome.Part]] = (outcome.linear, outcome.trees)

    def _fit(self, reference: Reference) -> None:
        assert self._detector is not None
        self._model = outcome.OutcomeModel(reference, self._is_categorical, self._parts, self._seed)
        raked = reference.take(self._detector.raked)
        p = expit(self._model.reference_log_odds[self._detector.raked])
        self._side, self._residuals, self._slopes = (
            raked.predictions.astype(int),
            raked.labels - p,
            p * (1 - p),
        )
        self._errors = ErrorModel(raked, p)

    def _estimate(self, chunk: Rows) -> Result:
        assert self._detector is not None
        shift = self._detector.examine(chunk.features)
        correction = self._correction(shift.weights, shifted=shift.diagnostics.shift > 0)
        p = expit(self._model.log_odds(chunk) + correction[chunk.predictions.astype(int)])
        outlook = Outlook(chunk, p, self._errors.variance(chunk, p, shift.weights))
        return self._result_from(outlook, shift if self.diagnostics else None)

    def _correction(self, weights: Floats, shifted: bool) -> Floats:
        """The log-odds to add to predicted negatives and positives: a Newton step on the weighted residuals."""
        residual, slope, noise = (
            np.bincount(self._side, term, minlength=2)
            for term in (weights * self._residuals, weights * self._slopes, weights**2 * self._slopes)
        )
        slope = slope + 1  # keeps the step finite where the model is sure, or a side is empty
        step, variance = residual / slope, (noise + 1) / slope**2
        return step * self._share_to_keep(step, variance, shifted)

    def _share_to_keep(self, step: Floats, variance: Floats, shifted: bool) -> Floats:
        """Believe a step as far as the usual misfit, or its own size beyond noise, explains it."""
        signal = shifted * _USUAL_MISFIT**2 + np.maximum(0, step**2 - _NOISE_DEVIATIONS**2 * variance)
        return signal / (signal + variance)
