"""Probabilistic adaptive performance estimation (Białek et al., 2025)."""

from dataclasses import dataclass
from typing import Any

from pape.base.arrays import Floats
from pape.estimators.result import Result
from pape.estimators.reweighting import Reweighting
from pape.learners.calibration import build_calibrator
from pape.metrics.rows import Reference, Rows
from pape.problems.inputs import read_scores
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.intervals import Outlook


@dataclass(eq=False, repr=False, kw_only=True)
class PAPE(Reweighting):
    """For each chunk, reweight the reference to look like it, recalibrate the scores, and apply CBPE.

    The defaults are the published settings. `density_ratio` is "boosted", "logistic", "kliep" or a
    scikit-learn classifier. `calibrator` is "boosted", "isotonic", "logistic" or a scikit-learn model whose
    `fit` takes `sample_weight`.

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
        self._calibrate = build_calibrator(self.calibrator, reference.scores, reference.labels, weighted=True)
        self._errors = ErrorModel(reference)

    def probabilities(self, X: Any, scores: Any) -> Floats:
        """Each row's probability of being positive: its score, calibrated for this chunk."""
        weights = self.reference_weights(X)
        return self._calibrate(weights)(read_scores(scores, coding=self.labels_))

    def _estimate_weighted(self, chunk: Rows, weights: Floats) -> Result:
        p = self._calibrate(weights)(chunk.scores)
        return self._result_from(
            Outlook(chunk, p, self._errors.variance(chunk, p, weights)), self._shift(chunk)
        )
