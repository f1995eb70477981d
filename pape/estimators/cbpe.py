"""Confidence-based performance estimation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pape.base.arrays import Bools, Floats
from pape.estimators.estimator import Estimator
from pape.estimators.result import Result
from pape.learners.calibration import Curve, Isotonic, build_calibrator
from pape.metrics.rows import Reference, Rows
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.intervals import Outlook

_SPLITS = _BINS = 10


@dataclass(eq=False, repr=False, kw_only=True)
class CBPE(Estimator):
    """Calibrate the scores once, and treat each label as a coin with the calibrated probability.

    It needs no features, so `X` may be None. It holds while the calibration does.

    `calibrator` is "auto" (isotonic, if that lowers the held-out calibration error), "isotonic", "logistic",
    "boosted" or a scikit-learn model.

    >>> rng = np.random.default_rng(0)
    >>> scores = rng.random(20_000)
    >>> estimator = CBPE(["accuracy"]).fit(None, rng.random(20_000) < scores, scores)
    >>> round(estimator.estimate(None, np.linspace(0.8, 1, 500))["accuracy"].value, 1)
    0.9
    """

    calibrator: Any = "auto"

    def _fit(self, reference: Reference) -> None:
        self._curve: Curve = np.asarray
        if self.calibrator != "auto":
            self._curve = build_calibrator(
                self.calibrator, reference.scores, reference.labels, weighted=False
            )(None)
        else:
            isotonic = Isotonic(reference.scores, reference.labels)
            if _calibration_helps(isotonic, reference, np.random.default_rng(self._seed)):
                self._curve = isotonic()
        self._errors = ErrorModel(reference, self._curve(reference.scores))

    def _estimate(self, chunk: Rows) -> Result:
        p = self._curve(chunk.scores)
        return self._result_from(Outlook(chunk, p, self._errors.variance(chunk, p)))


def _calibration_error(p: Floats, labels: Bools) -> float:
    bins = np.searchsorted(np.quantile(p, np.arange(1, _BINS) / _BINS), p)
    return float(np.abs(np.bincount(bins, p - labels)).sum() / len(p))


def _calibration_helps(isotonic: Isotonic, reference: Reference, rng: np.random.Generator) -> bool:
    """Compare calibration errors on the pooled test parts of ten stratified 90/10 splits."""
    classes = np.flatnonzero(reference.labels), np.flatnonzero(~reference.labels)
    tests, calibrated = [], []
    for _ in range(_SPLITS):
        test = np.concatenate([rng.choice(rows, max(1, len(rows) // 10), replace=False) for rows in classes])
        in_training = np.ones(len(reference))
        in_training[test] = 0
        tests.append(test)
        calibrated.append(isotonic(in_training)(reference.scores[test]))
    pooled = reference.take(np.concatenate(tests))
    return _calibration_error(np.concatenate(calibrated), pooled.labels) < _calibration_error(
        pooled.scores, pooled.labels
    )
