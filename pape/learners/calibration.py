"""Calibrators: maps from score to probability, fitted on the reference under changing weights.

Each is built once for a reference, so that whatever does not depend on the weights is done once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import has_fit_parameter

from pape.base.arrays import Bools, Floats
from pape.errors import InputError
from pape.learners import boosting

Curve = Callable[[Floats], Floats]
Calibrator = Callable[[Floats | None], Curve]

_LIGHTGBM_BINS = 255


def log_odds(p: Floats, margin: float = 1e-6) -> Floats:
    return logit(np.clip(p, margin, 1 - margin))


class Isotonic:
    """Isotonic regression, interpolated linearly between the reference's scores."""

    def __init__(self, scores: Floats, labels: Bools) -> None:
        self._scores, self._index = np.unique(scores, return_inverse=True)
        self._labels = labels

    def __call__(self, weights: Floats | None = None) -> Curve:
        weights = np.ones(len(self._labels)) if weights is None else weights
        total, positive = np.bincount(self._index, weights), np.bincount(self._index, weights * self._labels)
        seen = total > 0
        fit = isotonic_regression(positive[seen] / total[seen], weights=total[seen])
        ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        knots, heights = self._scores[seen][ends], fit.x[ends].clip(0, 1)
        return lambda scores: np.interp(scores, knots, heights)


class Boosted:
    """The published calibrator, a default LightGBM regressor, fitted on the sums of its own 255 bins."""

    def __init__(self, scores: Floats, labels: Bools) -> None:
        # A tree that is free to split at every bin's edge reveals them all.
        grow_fully: dict[str, Any] = {"num_leaves": _LIGHTGBM_BINS + 1, "min_data_in_leaf": 1}
        rank = np.unique(scores, return_inverse=True)[1].astype(float)
        tree = boosting.train(scores[:, None], rank, "l2", 1, **grow_fully)
        self._edges = np.unique(tree.questions.thresholds)
        self._bin = np.searchsorted(self._edges, scores)
        self._counts = np.bincount(self._bin)
        self._labels = labels

    def __call__(self, weights: Floats | None = None) -> Curve:
        from pape.learners.step_boosting import boost_steps  # late, since CBPE need not wait for Numba

        weights = np.ones(len(self._labels)) if weights is None else weights
        total, positive = (np.bincount(self._bin, w).astype(float) for w in (weights, weights * self._labels))
        heights = boost_steps(positive, total, self._counts).clip(0, 1)
        return lambda scores: heights[np.searchsorted(self._edges, scores)]


class Plugged:
    """A scikit-learn regressor or classifier of the label on the score."""

    def __init__(self, model: Any, scores: Floats, labels: Bools, transform: Curve = np.asarray) -> None:
        self._model, self._scores, self._labels, self._transform = (
            model,
            scores,
            labels.astype(int),
            transform,
        )

    def __call__(self, weights: Floats | None = None) -> Curve:
        model = clone(self._model, safe=False)
        extra = {} if weights is None else {"sample_weight": weights}
        model.fit(self._transform(self._scores)[:, None], self._labels, **extra)

        def curve(scores: Floats) -> Floats:
            column = self._transform(scores)[:, None]
            p = (
                model.predict_proba(column)[:, 1]
                if hasattr(model, "predict_proba")
                else model.predict(column)
            )
            if np.isnan(p).any():
                raise InputError(
                    f"The calibrator {type(model).__name__} returned NaN. It must accept scores outside the "
                    "reference's range; for IsotonicRegression, set out_of_bounds='clip'."
                )
            return np.asarray(p, dtype=float).ravel().clip(0, 1)

        return curve


def _logistic(scores: Floats, labels: Bools) -> Plugged:
    return Plugged(LogisticRegression(C=100, solver="newton-cholesky"), scores, labels, log_odds)


_NAMED: dict[str, Callable[[Floats, Bools], Calibrator]] = {
    "boosted": Boosted,
    "isotonic": Isotonic,
    "logistic": _logistic,
}


def build_calibrator(choice: Any, scores: Floats, labels: Bools, *, weighted: bool) -> Calibrator:
    if isinstance(choice, str) and choice in _NAMED:
        return _NAMED[choice](scores, labels)
    if not hasattr(choice, "fit") or isinstance(choice, type):
        raise InputError(f"calibrator must be one of {list(_NAMED)} or a scikit-learn model, not {choice!r}.")
    if weighted and not has_fit_parameter(choice, "sample_weight"):
        raise InputError(
            f"The calibrator {type(choice).__name__} cannot take weights: its fit has no sample_weight. "
            f"Choose one that has, or one of {list(_NAMED)}."
        )
    return Plugged(choice, scores, labels)
