"""Each method keeps the contract, and is right where its assumption holds."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import draw, realized, values
from scipy.special import expit, softmax

from pape import CBPE, PAPE, DoublyRobust, InputError, Tracker, baselines, check_method

OURS = [CBPE, PAPE, DoublyRobust, Tracker, *(getattr(baselines, name) for name in baselines.__all__)]


@pytest.mark.parametrize("method", OURS)
def test_our_methods_keep_the_contract(method):
    assert check_method(method) is None


class Sound:
    def fit(self, X, y, scores):
        self.accuracy = np.mean(y == (scores > 0.5))

    def estimate(self, X, scores):
        return {"accuracy": self.accuracy}


class Unseeded(Sound):
    def estimate(self, X, scores):
        return {"accuracy": np.random.default_rng().random()}


class Mutating(Sound):
    def estimate(self, X, scores):
        scores.sort()
        return super().estimate(X, scores)


class Drifting(Sound):
    def estimate(self, X, scores):
        self.accuracy = (self.accuracy + scores.mean()) / 2
        return super().estimate(X, scores)


class Accumulating(Sound):
    accuracy = 1

    def fit(self, X, y, scores):
        self.accuracy *= y.mean()


class InPercent(Sound):
    def estimate(self, X, scores):
        return {"accuracy": 100 * self.accuracy}


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        (Unseeded, "not repeatable"),
        (Mutating, "changed its input scores"),
        (Drifting, "between chunks"),
        (Accumulating, "between fits"),
        (InPercent, "outside its range"),
    ],
)
def test_the_check_names_each_fault(method, fault):
    check_method(Sound())
    with pytest.raises(AssertionError, match=fault):
        check_method(method)


def error(estimator, reference, chunk, metric="accuracy"):
    (X, labels, scores), estimator = chunk, estimator.fit(*reference)
    return (
        estimator.estimate(X, scores)[metric].value
        - realized(estimator.metrics_, labels == 1, scores, scores > 0.5)[metric]
    )


def calibrated(n, seed, concentration):
    rng = np.random.default_rng(seed)
    scores = rng.beta(concentration, concentration, n)
    return None, rng.random(n) < scores, scores


def separable(n, seed, hard_share):
    """The model errs on exactly the rows that it is unsure of."""
    rng = np.random.default_rng(seed)
    predictions, hard = rng.random(n) < 0.5, rng.random(n) < hard_share
    confidence = np.where(hard, rng.uniform(0.5, 0.6, n), rng.uniform(0.8, 1, n))
    return None, predictions ^ hard, np.where(predictions, confidence, 1 - confidence)


SHIFTS = {
    "calibrated": lambda: (calibrated(30_000, 0, 0.5), calibrated(30_000, 1, 2)),
    "separable": lambda: (separable(30_000, 0, 0.1), separable(30_000, 1, 0.3)),
    "labels": lambda: (draw(30_000), draw(30_000, seed=1, positive_share=0.15)),
    "covariates": lambda: (draw(30_000), draw(10_000, seed=1, shift=1)),
}


@pytest.mark.parametrize(
    ("estimator", "shift", "metric"),
    [
        (CBPE(), "calibrated", "roc_auc"),
        (baselines.AverageConfidence(), "calibrated", "accuracy"),
        (baselines.ClasswiseDoC("precision"), "calibrated", "precision"),
        (baselines.ATC(), "separable", "accuracy"),
        (baselines.ClasswiseATC("f1"), "separable", "f1"),
        (baselines.COTT(), "separable", "accuracy"),
        (baselines.LabelShiftEM(), "labels", "f1"),
        (baselines.BBSE(), "labels", "f1"),
        (baselines.ImportanceWeighting(density_ratio="kliep"), "covariates", "roc_auc"),
        (PAPE(density_ratio="kliep"), "covariates", "roc_auc"),
        (PAPE(), "covariates", "roc_auc"),
        (DoublyRobust(), "covariates", "roc_auc"),
    ],
    ids=lambda value: value if isinstance(value, str) else repr(value),
)
def test_each_method_is_right_where_its_assumption_holds(estimator, shift, metric):
    reference, chunk = SHIFTS[shift]()
    assert abs(error(baselines.TestSet(metric), reference, chunk, metric)) > 0.03
    assert abs(error(estimator, reference, chunk, metric)) < 0.02


@pytest.mark.parametrize("one_part", [{"base_learners": []}, {"correction_sd": 0}])
def test_either_part_of_doubly_robust_removes_most_of_the_bias(one_part):
    reference, chunk = SHIFTS["covariates"]()
    errors = [
        abs(error(method, reference, chunk, "roc_auc")) for method in (DoublyRobust(**one_part), CBPE())
    ]
    assert errors[0] < errors[1] / 2


def test_each_ablation_is_a_setting_that_changes_the_estimate():
    reference, chunk = draw(3000), draw(1000, seed=1, shift=1)

    def estimate(method):
        return values(method.fit(*reference).estimate(chunk.X, chunk.scores))

    usual = estimate(DoublyRobust())
    for name, ablations in {"base_learners": [["linear"], ["trees"], []], "correction_sd": [0, 1000]}.items():
        for value in ablations:
            assert estimate(DoublyRobust(**{name: value})) != usual


@pytest.mark.parametrize(
    ("name", "value"),
    [("base_learners", "trees"), ("base_learners", None), ("correction_sd", -1), ("correction_sd", np.nan)],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        DoublyRobust(**{name: value}).fit(*draw(100))


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 1000, 5000])
def test_without_shift_doubly_robust_is_no_worse_than_cbpe(size):
    reference, errors = draw(20_000), {CBPE: [], DoublyRobust: []}
    for method, found in errors.items():
        estimator = method(confidence=None, diagnostics=False).fit(*reference)
        for X, labels, scores in (draw(size, seed) for seed in range(1, 151)):
            truth = realized(estimator.metrics_, labels == 1, scores, scores > 0.5)
            found += [
                abs(estimate.value - truth[name]) for name, estimate in estimator.estimate(X, scores).items()
            ]
    assert np.mean(errors[DoublyRobust]) <= np.mean(errors[CBPE])


def test_the_linear_part_learns_a_many_valued_feature_that_the_score_misses():
    no_linear = partial(DoublyRobust, base_learners=["trees"])
    errors = {DoublyRobust: 0.0, no_linear: 0.0}
    for rng in map(np.random.default_rng, range(6)):
        effects = rng.normal(size=200)
        tilted = rng.choice(200, 2000, p=softmax(effects))
        X = pd.DataFrame({"x": rng.normal(size=12_000), "code": [*rng.integers(200, size=10_000), *tilted]})
        scores, p = expit(1.3 * X["x"]), expit(1.5 * X["x"] + effects[X["code"]])
        labels, expected = rng.random(10_000) < p[:10_000], np.where(scores > 0.5, p, 1 - p)[10_000:].mean()
        for method in errors:
            estimator = method(["accuracy"], categorical=["code"]).fit(X[:10_000], labels, scores[:10_000])
            errors[method] += abs(
                estimator.estimate(X[10_000:], scores[10_000:])["accuracy"].value - expected
            )
    assert errors[DoublyRobust] < 0.85 * errors[no_linear]
