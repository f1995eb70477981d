"""Probabilistic adaptive performance estimation (Białek et al., 2025)."""

from dataclasses import dataclass
from typing import Any

from pape.base.arrays import Floats
from pape.errors import InputError
from pape.estimators.result import Result
from pape.estimators.reweighting import Reweighting
from pape.learners.calibration import ClassCalibrators
from pape.learners.loss_models import LossModels
from pape.metrics.rows import Reference, Rows
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.extrapolation import Extrapolation
from pape.uncertainty.label_noise import BOOSTED_SCALE_FLOOR, ClassNoise, LabelNoise, LossNoise


@dataclass(eq=False, repr=False, kw_only=True)
class PAPE(Reweighting):
    """For each chunk, reweight the reference to look like it, recalibrate the scores, and apply CBPE.

    The defaults are the published settings. The paper covers binary classifiers. Our extensions fit each class's
    calibrator, or for regression `DLE`'s loss models, with the same weights.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `DoublyRobust`.
    density_ratio : {"boosted", "logistic", "kliep"} or scikit-learn classifier, default="boosted"
        The model that gives the reference's weights.
    calibrator : {"boosted", "isotonic", "logistic"} or scikit-learn model, default="boosted"
        A model's `fit` must take `sample_weight`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((5_000, 1))
    >>> estimator = PAPE(["accuracy"]).fit(X, rng.random(5_000) < X[:, 0], X[:, 0])
    >>> chunk = rng.uniform(0.6, 1, (1_000, 1))
    >>> round(estimator.estimate(chunk, chunk[:, 0])["accuracy"].value, 1)
    0.8
    """

    calibrator: Any = "boosted"

    def _fit(self, reference: Reference) -> None:
        super()._fit(reference)
        self._refit: ClassCalibrators | LossModels
        if self.problem_.classes:
            self._refit = ClassCalibrators(
                self.calibrator, reference, self._terms, weighted=True, seed=self._seed
            )
            fitted = ClassCalibrators("isotonic", reference, self._terms)()(reference)
            noise: LabelNoise = ClassNoise()
        else:
            self._refit = LossModels(reference, self._terms, self._is_categorical, self.metrics_)
            fitted = self._refit.out_of_fold()
            noise = LossNoise(fitted, self._terms, BOOSTED_SCALE_FLOOR)
        self._errors = ErrorModel(reference, self._terms, fitted, noise)
        self._extrapolation = Extrapolation(self.problem_, reference, fitted, self._is_categorical)

    def probabilities(self, X: Any, scores: Any) -> Floats:
        """The scores, calibrated for this chunk: one a row, or for a multiclass problem one a class."""
        weights = self.reference_weights(X, scores)
        if not self.problem_.classes:
            raise InputError("A regression problem has no probabilities. Use estimate.")
        chunk = self._read(X, scores, None)
        return self._refit(self.reference_.reweighted(weights))(chunk).reshape(chunk.scores.shape)

    def _estimate_weighted(self, chunk: Rows, weights: Floats) -> Result:
        forecast = self._errors.forecast(
            chunk, self._refit(self.reference_.reweighted(weights))(chunk), weights
        )
        shift = self._shift(chunk)
        return self._result_from(self._extrapolation.widen(forecast, shift), shift)
