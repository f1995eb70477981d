"""Our fast paths against the libraries that they stand in for."""

from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import WORLDS, draw
from scipy.optimize import approx_fprime
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from pape import DoublyRobust
from pape.learners import boosting
from pape.learners.calibration import BoostedCalibrator, Isotonic, Logistic, log_odds
from pape.learners.forest import _BLOCK, Forest

seeds = st.integers(0, 10**6)


@settings(max_examples=20)
@given(seed=seeds, n_levels=st.sampled_from([3, 31, 33, 200]), missing=st.booleans())
def test_forest_predicts_as_lightgbm_does(seed, n_levels, missing):
    rng = np.random.default_rng(seed)

    def rows(n, extra_levels, holes):
        X = np.column_stack(
            [rng.normal(size=(n, 2)).round(1), rng.integers(n_levels + extra_levels, size=(n, 2))]
        )
        return np.where((rng.random(X.shape) < 0.1) & holes, np.nan, X)

    train, new = rows(3000, 0, missing), rows(_BLOCK + 500, 40, True)
    target = np.nansum(np.sin(train * 3), axis=1) + rng.normal(size=len(train))
    dataset = lightgbm.Dataset(train, target, categorical_feature=[2, 3])
    booster = lightgbm.train({"verbosity": -1, "num_threads": 1}, dataset, 10)
    assert Forest.parse(booster.model_to_string()).predict(new) == pytest.approx(
        booster.predict(new), abs=1e-12
    )


def weighted_reference(seed, decimals):
    rng = np.random.default_rng(seed)
    scores = rng.beta(0.7, 1, 2000).round(decimals)
    return scores, rng.random(2000) < scores**2, rng.exponential(size=2000) + 0.001, rng.random(200)


@settings(max_examples=12)
@given(seed=seeds, decimals=st.sampled_from([1, 2, 6]))
def test_boosting_on_bin_sums_equals_lightgbm_on_rows(seed, decimals):
    scores, labels, weights, new = weighted_reference(seed, decimals)
    model = lightgbm.LGBMRegressor(verbosity=-1, n_jobs=1).fit(
        scores[:, None], labels * 1.0, sample_weight=weights
    )
    expected = model.booster_.predict(new[:, None]).clip(0, 1)
    assert np.abs(BoostedCalibrator(scores, labels)(weights)(new) - expected).mean() < 1e-3


@given(seed=seeds, decimals=st.sampled_from([1, 2, 6]))
def test_isotonic_equals_scikit_learns(seed, decimals):
    scores, labels, weights, new = weighted_reference(seed, decimals)
    expected = IsotonicRegression(out_of_bounds="clip").fit(scores, labels, weights).predict(new)
    assert Isotonic(scores, labels)(weights)(new) == pytest.approx(expected)


@pytest.mark.parametrize("problem", WORLDS)
def test_a_tilt_s_vector_jacobian_product_is_its_derivative(problem):
    forecaster = DoublyRobust(problem=problem).fit(*draw(300, 0, problem))._forecaster
    tilt, expected, rng = forecaster.tilt, forecaster.model.out_of_fold, np.random.default_rng(0)
    design = tilt.design(SimpleNamespace(predictions=np.zeros(300, dtype=int)), expected)
    theta, g = rng.normal(0, 0.5, tilt.size), rng.normal(size=expected.shape)
    numeric = approx_fprime(theta, lambda at: (g * tilt.apply(expected, design, at)).sum())
    assert tilt.vjp(tilt.apply(expected, design, theta), design, g) == pytest.approx(
        numeric, rel=1e-4, abs=1e-4
    )


@given(seed=seeds, is_separated=st.booleans())
def test_the_logistic_calibrator_equals_scikit_learns(seed, is_separated):
    rng = np.random.default_rng(seed)
    scores, weights = rng.random(300).round(2), rng.exponential(size=300)
    labels = scores**2 > (0.3 if is_separated else rng.random(300))
    column = log_odds(scores)[:, None]
    # Weights times 100 stand for C=100, which scikit-learn 1.10 deprecates.
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(column, labels, 100 * weights)
    ours = Logistic(scores, labels)(weights)
    assert ours(scores) == pytest.approx(theirs.predict_proba(column)[:, 1], abs=1e-5)


@pytest.mark.parametrize("rows_for_bins", [200_000, 500])
def test_sorted_rows_give_the_same_trees(monkeypatch, rows_for_bins):
    """Also where LightGBM finds its bins on a sample, which it draws by position."""
    monkeypatch.setattr(boosting, "_ROWS_FOR_BINS", rows_for_bins)
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=3_000), rng.integers(200, size=3_000), rng.integers(3, size=3_000)])
    y = rng.random(3_000) < 0.2 + 0.2 * X[:, 2] + 0.1 * np.sin(X[:, 0] + X[:, 1])
    settings = {"categorical": np.array([False, True, True]), "bin_construct_sample_cnt": rows_for_bins}
    plain, ordered = (
        boosting.train(X, y, order=order, **settings) for order in (None, boosting.sorted_order(X))
    )
    assert ordered.predict(X) == pytest.approx(plain.predict(X), abs=1e-9)
