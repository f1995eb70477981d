"""Intervals against every way in which the missing labels could turn out."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import draw
from scipy.optimize import minimize

from pape import Monitor, Tracker
from pape.estimators.result import Estimate, Result
from pape.metrics import Rows
from pape.problems.detection import coded_problem

SEEDS = st.integers(0, 10**6)
ROWS = 40


@cache
def fitted(problem):
    sample = draw(400, 0, problem)
    names = coded_problem(problem, np.shape(sample.scores)[-1]).metric_names
    return Tracker(names, problem=problem, diagnostics=False).fit(*sample)


def values_given(problem, metrics, rows, y, labellings):
    """Of each metric, with each of these labellings of the first rows."""
    filled = (np.append(labels, y[len(labels) :]) for labels in labellings)
    return pd.DataFrame(problem.realized(metrics, rows, labels) for labels in filled)


def bounds(problem, metrics, rows, y, missing):
    wide = Result({metric.name: Estimate(0.5, -1e300, 1e300) for metric in metrics})
    labels = np.where(np.arange(len(y)) < missing, np.nan, y)
    return wide.bounded(problem, metrics, rows, labels).to_frame().set_index("metric")


@pytest.mark.parametrize("problem", ["binary", "multiclass"])
@settings(max_examples=8)
@given(seed=SEEDS, missing=st.integers(1, 3), is_weighted=st.booleans())
def test_the_tracker_s_intervals_lie_within_what_the_labels_allow(problem, seed, missing, is_weighted):
    tracker, (X, y, scores) = fitted(problem).fresh(), draw(ROWS, seed, problem)
    weights = np.random.default_rng(seed).lognormal(size=ROWS) if is_weighted else None
    tracker.label(tracker.add(X, scores, sample_weight=weights), range(missing, ROWS), y[missing:])
    found = tracker.estimate(0).to_frame().set_index("metric").dropna(subset="estimate")
    labellings = product(range(len(tracker.problem_.classes)), repeat=missing)
    possible = values_given(tracker.problem_, tracker.metrics_, tracker.forecast(0).rows, y, labellings)
    assert (found["lower"] >= possible.min()[found.index] - 1e-9).all()
    assert (found["upper"] <= possible.max()[found.index] + 1e-9).all()
    assert found["estimate"].between(found["lower"], found["upper"]).all()


@settings(max_examples=3)
@given(seed=SEEDS)
@pytest.mark.parametrize(
    ("name", "missing", "names"),
    [("binary", 9, ["accuracy", "f1", "recall", "mcc"]), ("multiclass", 6, ["accuracy", "log_loss"])],
)
def test_the_search_finds_the_bounds_that_enumeration_does(name, missing, names, seed):
    rng, problem = np.random.default_rng(seed), coded_problem(name, 3)
    n_classes, metrics = len(problem.classes), problem.metrics(names)
    scores = rng.random(ROWS) if n_classes == 2 else rng.dirichlet(np.ones(3), ROWS)
    rows = Rows.of(scores, problem.read_predictions(None, scores), rng.lognormal(size=ROWS))
    y = rng.integers(n_classes, size=ROWS)
    possible = values_given(problem, metrics, rows, y, product(range(n_classes), repeat=missing))
    found = bounds(problem, metrics, rows, y, missing)
    assert found["lower"].to_dict() == pytest.approx(possible.min().to_dict())
    assert found["upper"].to_dict() == pytest.approx(possible.max().to_dict())


@settings(max_examples=8)
@given(seed=SEEDS, missing=st.integers(1, 3))
def test_a_regression_s_bounds_are_those_of_an_optimizer(seed, missing):
    rng, problem = np.random.default_rng(seed), coded_problem("regression", 0)
    scores = rng.normal(20, 2, ROWS)
    rows, y = Rows.of(scores, scores, rng.lognormal(size=ROWS)), scores + rng.normal(size=ROWS)
    metrics = problem.metrics(["mae", "rmse", "mape", "pinball_0.9", "r2", "bias"])
    found = bounds(problem, metrics, rows, y, missing)
    tried = values_given(problem, metrics, rows, y, scores[:missing] + rng.normal(0, 3, (30, missing)))
    assert (found["lower"] <= tried.min()).all() and (tried.max() <= found["upper"]).all()
    exact = values_given(problem, metrics[:4], rows, y, [scores[:missing]]).iloc[0]
    assert found["lower"][:4].to_dict() == pytest.approx(exact.to_dict())
    r2 = metrics[4:5]
    best = minimize(lambda own: -problem.realized(r2, rows, np.append(own, y[missing:]))["r2"], y[:missing])
    assert found["upper"]["r2"] == pytest.approx(-best.fun, abs=1e-4)


def test_a_monitor_bounds_a_label_free_method_until_its_chunk_is_complete():
    reference, rows = (pd.DataFrame(draw(n, n)[1:], ["y", "score"]).T for n in (2000, 140))
    fitted = Monitor("y", "score", method="cbpe", metrics=["accuracy"]).fit(reference)
    right = ((rows["score"] > 0.5) == rows["y"])[1:].sum()
    partly, wholly = (fitted.estimate(rows.assign(y=y)).iloc[0] for y in (rows["y"][1:], rows["y"]))
    assert (partly.lower * 140, partly.upper * 140) == pytest.approx((right, right + 1))
    assert wholly.estimate == fitted.estimate(rows.drop(columns="y"))["estimate"].item()


@settings(max_examples=8)
@pytest.mark.parametrize("only_class", [None, 0, 1])
@given(seed=SEEDS, missing=st.integers(0, 3), is_weighted=st.booleans())
def test_a_threshold_curve_lies_within_what_the_labels_allow(only_class, seed, missing, is_weighted):
    tracker, (X, y, scores) = fitted("binary").fresh(), draw(ROWS, seed)
    y = y if only_class is None else np.full(ROWS, only_class)
    weights = np.random.default_rng(seed).lognormal(size=ROWS) if is_weighted else None
    tracker.label(tracker.add(X, scores, sample_weight=weights), range(missing, ROWS), y[missing:])
    metrics = tracker.problem_.metrics(["accuracy", "f1", "precision", "recall", "mcc", "roc_auc", "brier"])
    curve = tracker.estimate(0).by_threshold(metrics, 6).table
    for threshold, found in curve.dropna().set_index("metric").groupby("threshold"):
        rows = Rows.of(scores, scores > threshold, weights)
        possible = values_given(tracker.problem_, metrics, rows, y, product([0, 1], repeat=missing))
        assert (found["lower"] >= possible.min()[found.index] - 1e-9).all()
        assert (found["upper"] <= possible.max()[found.index] + 1e-9).all()
        assert found["estimate"].between(found["lower"] - 1e-9, found["upper"] + 1e-9).all()


@pytest.mark.parametrize("method", ["cbpe", "tracker"])
def test_a_monitor_s_curve_and_its_choice_are_bounded_by_the_labels(method):
    reference, rows = (pd.DataFrame(draw(n, n)[1:], ["y", "score"]).T for n in (2000, 140))
    rows.loc[rows["score"].idxmax(), "y"] = np.nan
    curve = Monitor("y", "score", method=method).fit(reference).by_threshold(rows, ["accuracy"])
    for found in curve.table.itertuples():
        right = ((rows["score"] > found.threshold) == rows["y"]).sum()
        assert right - 1e-9 <= found.lower * 140 < found.upper * 140 <= right + 1 + 1e-9
    choice = curve.meeting(precision=0.8)
    assert rows["y"][rows["score"] > choice.threshold].fillna(0).mean() <= choice.bound + 1e-9
    assert rows["y"][rows["score"] > choice.threshold].fillna(1).mean() >= choice.bound - 1e-9
