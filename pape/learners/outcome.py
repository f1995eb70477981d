"""A cross-fitted model of the label, given the features and the score."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from pape.base.arrays import Bools, Floats, Ints
from pape.learners import boosting
from pape.learners.calibration import log_odds
from pape.learners.partitions import Indicators
from pape.metrics.rows import Reference, Rows

_FOLDS = 5
_SCORE_MARGIN = 1e-3  # A forest's scores of exactly 0 or 1 must not be infinitely sure.
_KNOTS, _KNOT_PENALTY = 5, 4.0
_LINEAR_BINS, _LINEAR_PENALTY, _LINEAR_STEPS = 12, 5.0, 25
_MAX_NATIVE_LEVELS = 32
_MAX_ROUNDS, _PATIENCE = 200, 10
_TREES = {"num_leaves": 12, "min_data_in_leaf": 40, "lambda_l2": 20, "feature_fraction": 0.5}

Adjustment = Callable[[Rows], Floats]
"""What a part adds to the calibrated log-odds of new rows."""
Part = Callable[[Reference, Bools, Floats, Ints], tuple[Floats, Adjustment]]
"""From the reference, its categorical columns, calibrated log-odds and folds: out-of-fold values, and the part."""


def _log_loss(z: Floats, labels: Bools) -> float:
    return float(np.logaddexp(0, z).sum() - z @ labels)


def _ridge_logistic(
    design: Floats | sparse.csr_array,
    labels: Bools,
    offset: Floats,
    penalty: Floats | float,
    steps: int = 100,
) -> Floats:
    scale = 1 / np.sqrt((design * design).sum(axis=0) * labels.var() + penalty)  # evens out the curvature

    def loss(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scaled * scale
        z, shrinkage = offset + design @ coefficients, penalty * coefficients
        gradient = (expit(z) - labels) @ design + shrinkage
        return _log_loss(z, labels) + shrinkage @ coefficients / 2, gradient * scale

    options = {"maxiter": steps, "gtol": 0.01}
    return minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x * scale


class _ScoreBasis:
    """The score's log-odds, the prediction, and hat functions that bend the line at a few quantiles."""

    def __init__(self, reference: Rows) -> None:
        self._knots = np.unique(np.quantile(self.log_odds(reference), np.linspace(0, 1, _KNOTS)))
        self.penalty = np.array([0.01, 0.01, *[_KNOT_PENALTY] * (1 + len(self._knots))])

    @staticmethod
    def log_odds(rows: Rows) -> Floats:
        return log_odds(rows.scores, _SCORE_MARGIN)

    def of(self, rows: Rows) -> Floats:
        z = self.log_odds(rows)
        hats = [np.interp(z, self._knots, peak) for peak in np.eye(len(self._knots))]
        return np.column_stack([np.ones(len(z)), z, rows.predictions - 0.5, *hats])


def linear(
    reference: Reference, categorical: Bools, offset: Floats, folds: Ints
) -> tuple[Floats, Adjustment]:
    """A shrunken effect for each level and bin. It copes with many-valued features, where trees overfit."""
    indicators, basis = Indicators(reference.features, categorical, _LINEAR_BINS), _ScoreBasis(reference)

    def design(rows: Rows) -> sparse.csr_array:
        return sparse.hstack([indicators.of(rows.features), sparse.csr_array(basis.of(rows))], "csr")

    matrix, out_of_fold, fits = design(reference), np.empty(len(reference)), []
    for held in (folds == fold for fold in range(_FOLDS)):
        labels = reference.labels[~held]
        fits.append(_ridge_logistic(matrix[~held], labels, offset[~held], _LINEAR_PENALTY, _LINEAR_STEPS))
        out_of_fold[held] = matrix[held] @ fits[-1]
    return out_of_fold, lambda rows: design(rows) @ np.mean(fits, axis=0)


def trees(reference: Reference, categorical: Bools, offset: Floats, folds: Ints) -> tuple[Floats, Adjustment]:
    """Boosted trees, for interactions. Many-valued features enter as ordered codes, which overfits less."""
    native = np.append(categorical & (reference.features.max(axis=0) < _MAX_NATIVE_LEVELS), False)

    def design(rows: Rows) -> Floats:
        return np.column_stack([rows.features, rows.scores])

    matrix, out_of_fold = design(reference), np.empty(len(reference))
    forests = boosting.cross_fit(
        matrix, reference.labels, offset, folds, native, _MAX_ROUNDS, _PATIENCE, **_TREES
    )
    for fold, forest in enumerate(forests):
        out_of_fold[folds == fold] = forest.predict(matrix[folds == fold])
    return out_of_fold, lambda rows: np.mean([forest.predict(design(rows)) for forest in forests], axis=0)


class OutcomeModel:
    """Calibrate the score, let each part adjust it, and weigh the parts by their out-of-fold merit."""

    def __init__(self, reference: Reference, categorical: Bools, parts: Sequence[Part], seed: int) -> None:
        labels, self._basis = reference.labels, _ScoreBasis(reference)
        raw, basis = self._basis.log_odds(reference), self._basis.of(reference)
        self._calibration = _ridge_logistic(basis, labels, raw, self._basis.penalty)
        calibrated = raw + basis @ self._calibration

        shuffled = np.random.default_rng(seed).permutation(len(labels))
        folds = np.empty(len(labels), dtype=int)
        folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % _FOLDS
        fitted = [part(reference, categorical, calibrated, folds) for part in parts]
        self._parts = [adjustment for _, adjustment in fitted]
        stack = np.column_stack(
            [np.ones(len(labels)), calibrated, *(out_of_fold for out_of_fold, _ in fitted)]
        )
        self._stacking = _ridge_logistic(stack, labels, calibrated, 1.0)
        self.reference_log_odds = calibrated + stack @ self._stacking

        # Akaike's criterion: scores that are already right are better than any noisy refit of them.
        gain = _log_loss(raw, labels) - _log_loss(self.reference_log_odds, labels)
        self._trusts_scores = gain < basis.shape[1] + len(parts)
        if self._trusts_scores:
            self.reference_log_odds = raw

    def log_odds(self, rows: Rows) -> Floats:
        raw = self._basis.log_odds(rows)
        if self._trusts_scores:
            return raw
        calibrated = raw + self._basis.of(rows) @ self._calibration
        stack = np.column_stack([np.ones(len(rows)), calibrated, *(part(rows) for part in self._parts)])
        return calibrated + stack @ self._stacking
