"""The tracker's peers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import WORLDS, draw, realized, values
from scipy.special import ndtri

from pape import DoublyRobust
from pape.baselines import (
    PPI,
    ActiveInference,
    LabelsAlone,
    LatestLabelled,
    PooledLabels,
    PooledResiduals,
    RecentResidual,
    StratifiedAudit,
)
from pape.baselines.ppi import powered_mean


@given(seed=st.integers(0, 10**6), signal=st.sampled_from([-1, 0.3, 1, 3]))
def test_the_powered_mean_equals_ppi_pythons(seed, signal):
    from ppi_py import ppi_mean_ci

    rng = np.random.default_rng(seed)
    predicted, unlabelled = rng.normal(size=30), rng.normal(size=400)
    seen = signal * predicted + rng.normal(size=30)
    mean, variance = powered_mean(seen, predicted, unlabelled)
    ours = mean + np.array([-1, 1]) * ndtri(0.975) * np.sqrt(variance)
    assert ours == pytest.approx(np.ravel(ppi_mean_ci(seen, predicted, unlabelled, alpha=0.05)))


@pytest.mark.parametrize("method", [LabelsAlone, PPI, ActiveInference])
@pytest.mark.parametrize("problem", WORLDS)
def test_audits_are_unbiased_under_concept_shift(method, problem):
    metric = "mae" if problem == "regression" else "accuracy"
    fitted = method([metric], problem=problem, diagnostics=False).fit(*draw(500, 0, problem))
    X, y, scores = draw(1000, 1, problem, x1_effect=1)
    truth, estimates = realized(metric, y, scores, problem=problem)[metric], []
    for chunk in (fitted.add(X, scores) for _ in range(100)):
        rows = fitted.choose(chunk, budget=150)
        fitted.label(chunk, rows, y[rows])
        estimates.append(fitted.estimate(chunk)[metric])
    found = np.array([e.value for e in estimates])
    assert abs(found.mean() - truth) < 3.5 * found.std() / 10
    assert np.mean([e.lower <= truth <= e.upper for e in estimates]) >= 0.88


def test_the_latest_labelled_chunk_stands_for_later_ones():
    reference, chunks = draw(500), [draw(200, seed) for seed in (1, 2, 3)]
    method = LatestLabelled().fit(*reference)
    for X, _, scores in chunks:
        method.add(X, scores)
    method.label(1, range(200), chunks[1].y)
    first, _, last = map(method.estimate, range(3))
    assert values(first) == pytest.approx(realized(None, reference.y, reference.scores))
    assert values(last) == pytest.approx(realized(None, chunks[1].y, chunks[1].scores))
    assert all(e.lower < e.value < e.upper for result in (first, last) for e in result.values())


def test_the_simple_rules_are_their_formulas():
    reference, chunks = draw(1000), [draw(200, seed, x1_effect=1) for seed in (1, 2, 3)]
    methods = [
        PooledLabels(["accuracy"], decay=0.5, prior_rows=30),
        PooledResiduals(["accuracy"], decay=0.5, prior_rows=30),
        RecentResidual(["accuracy"], window=2),
    ]
    for method in methods:
        method.fit(*reference)
        for X, y, scores in chunks:
            method.label(method.add(X, scores), range(40), y[:40])
    forecaster = DoublyRobust(["accuracy"]).fit(*reference)
    results = [forecaster.estimate(X, scores) for X, _, scores in chunks]
    chances = [
        np.where(r.forecast.rows.predictions, *[r.forecast.expected[:, 0], 1 - r.forecast.expected[:, 0]])
        for r in results
    ]
    hits = np.array([np.mean((scores > 0.5)[:40] == y[:40]) for _, y, scores in chunks])
    residuals = hits - [chance[:40].mean() for chance in chances]
    weights, forecast = 40 * np.array([0.25, 0.5, 1]), results[2]["accuracy"].value
    expected = [
        (30 * np.mean((reference.scores > 0.5) == reference.y) + weights @ hits) / (30 + weights.sum()),
        forecast + weights @ residuals / (30 + weights.sum()),
        forecast + residuals[1:].mean(),
    ]
    assert [method.estimate(2)["accuracy"].value for method in methods] == pytest.approx(expected)


def audit_errors(method, metric, problem, budget):
    fitted = method([metric], problem=problem, diagnostics=False).fit(*draw(3000, 0, problem))
    X, y, scores = draw(1000, 1, problem)
    errors = []
    for chunk in (fitted.add(X, scores) for _ in range(150)):
        rows = fitted.choose(chunk, budget)
        fitted.label(chunk, rows, y[rows])
        errors.append(
            fitted.estimate(chunk)[metric].value - realized(metric, y, scores, problem=problem)[metric]
        )
    return np.array(errors)


def test_a_stratified_audit_is_unbiased_and_beats_a_random_one():
    stratified, plain = (
        audit_errors(method, "mae", "regression", 25) for method in (StratifiedAudit, LabelsAlone)
    )
    assert abs(stratified.mean()) < 3 * stratified.std() / np.sqrt(150)
    assert stratified.std() < plain.std()


def test_ppi_does_not_trail_the_labels_alone_on_macro_f1():
    ppi, plain = (
        np.abs(audit_errors(method, "f1", "multiclass", 25)).mean() for method in (PPI, LabelsAlone)
    )
    assert ppi < plain
