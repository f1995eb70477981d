"""The audits that choose their own rows: their allocations, variances and sampling chances."""

import numpy as np
import pandas as pd
import pytest
from samples import WORLDS, draw, realized
from scipy.special import expit, ndtri

from pape import DoublyRobust, InputError
from pape.baselines import ActiveInference, StratifiedAudit

Z = ndtri(0.975)


def rows(n, seed):
    """A calibrated model that is sure of most rows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x}), 1 * (rng.random(n) < expit(6 * x)), expit(6 * x)


REFERENCE, (X, Y, SCORES) = rows(3000, 0), rows(1000, 1)


@pytest.fixture(scope="module")
def forecast():
    """Each row's chance of an error, and the rows of each fifth by it."""
    p = DoublyRobust().fit(*REFERENCE).estimate(X, SCORES).forecast.expected[:, 0]
    errs = np.where(SCORES > 0.5, 1 - p, p)
    return errs, np.argsort(errs, kind="stable").reshape(5, -1)


def audit(**settings):
    method = StratifiedAudit(["accuracy"], **settings).fit(*REFERENCE)
    method.add(X, SCORES)
    return method


@pytest.mark.parametrize(
    "counts", [(10, 20, 30, 40, 50), (2, 5, 200, 60, 200), (200,) * 5, (30, 30, 30, 1, 30)]
)
def test_the_stratified_interval_is_cochrans(forecast, counts):
    (errs, strata), method = forecast, audit()
    y = np.where(np.random.default_rng(0).random(1000) < 0.3, 1 - Y, Y)
    mean, variance, most = 0, 0, 1
    for members, n in zip(strata, counts, strict=True):
        method.label(0, members[:n], y[members[:n]])
        hits, error = ((SCORES > 0.5) == y)[members[:n]], errs[members].mean()
        mean += hits.mean() / 5
        most -= (~hits).sum() / 1000
        variance += (1 - n / 200) * (hits.var(ddof=1) if n > 1 else error * (1 - error)) / n / 25
    cochrans = mean + Z * np.sqrt(variance) * np.r_[-1:2]
    cochrans[[0, 2]] -= max(0, cochrans[2] - most)  # It moves inside what the labels allow.
    found = method.estimate(0)["accuracy"]
    assert [found.lower, found.value, found.upper] == pytest.approx(cochrans)


def test_a_stratum_without_labels_keeps_its_forecast_and_its_doubt(forecast):
    (errs, strata), method = forecast, audit()
    known, unseen = strata[:4].ravel(), errs[strata[4]]
    method.label(0, known, Y[known])
    found = method.estimate(0)["accuracy"]
    assert found.value == pytest.approx(
        (np.sum((SCORES[known] > 0.5) == Y[known]) + np.sum(1 - unseen)) / 1000
    )
    assert 1 < (found.upper - found.value) / (Z * np.sqrt(unseen @ (1 - unseen)) / 1000) < 2


@pytest.mark.parametrize("budgets", [[200], [30, 70, 100]])
@pytest.mark.parametrize("allocation", ["neyman", "proportional"])
def test_the_allocation_is_in_proportion_to_size_or_to_size_times_spread(forecast, allocation, budgets):
    (errs, strata), method, chosen = forecast, audit(allocation=allocation), np.zeros(1000)
    for budget in budgets:
        asked = method.choose(0, budget)
        method.label(0, asked, Y[asked])
        chosen[asked] = 1
    error = errs[strata].mean(axis=1)
    shares = np.sqrt(error * (1 - error)) if allocation == "neyman" else np.ones(5)
    assert chosen[strata].sum(axis=1) == pytest.approx(200 * shares / shares.sum(), abs=2)
    assert chosen[strata].sum(axis=1).min() >= 2


def test_an_unknown_allocation_is_refused():
    with pytest.raises(InputError, match="allocation"):
        audit(allocation="optimal")


@pytest.mark.slow
@pytest.mark.parametrize("problem", WORLDS)
def test_the_stratified_intervals_cover_under_concept_shift(problem):
    method = StratifiedAudit(problem=problem, diagnostics=False).fit(*draw(1000, 0, problem))
    X, y, scores = draw(1000, 1, problem, x1_effect=1)
    truth, covered = realized(None, y, scores, problem=problem), []
    for chunk in (method.add(X, scores) for _ in range(100)):
        asked = method.choose(chunk, 100)
        method.label(chunk, asked, y[asked])
        covered.append([e.lower <= truth[name] <= e.upper for name, e in method.estimate(chunk).items()])
    assert np.mean(covered, axis=0).min() >= 0.88
    assert np.mean(covered) < 0.99


class Labeller:
    """Of a chunk on which the model goes wrong where it is surest, and so where it is asked least."""

    y = np.where((np.abs(SCORES - 0.5) > 0.48) & (np.random.default_rng(2).random(1000) < 0.6), 1 - Y, Y)

    def __init__(self, method):
        self.method, self.chunk = method, method.add(X, SCORES)
        self.rng, self.known = np.random.default_rng(self.chunk), np.zeros(1000, dtype=bool)

    def label(self, asked):
        self.method.label(self.chunk, asked, self.y[asked])
        self.known[asked] = True

    def chosen(self, budget, response_rate=1, among=None):
        asked = self.method.choose(self.chunk, budget, among=among)
        self.label(asked[self.rng.random(len(asked)) < response_rate])

    def random(self, count):
        self.label(self.rng.choice(1000, count, replace=False))


ROUNDS = {
    "two": lambda a: [a.chosen(100), a.chosen(100)],
    "many": lambda a: [a.chosen(50) for _ in range(10)],
    "others first": lambda a: [a.random(200), a.chosen(200)],
    "others between and after": lambda a: [a.chosen(100), a.random(100), a.chosen(100), a.random(100)],
    "half answered": lambda a: [a.chosen(200, 0.5), a.chosen(200, 0.5)],
    "one abandoned": lambda a: [a.chosen(200, 0), a.chosen(100), a.chosen(100, 0)],
    "asked twice": lambda a: a.label(np.union1d(*(a.method.choose(a.chunk, 100) for _ in range(2)))),
    "among the unlabelled": lambda a: [a.chosen(100), a.chosen(100, among=~a.known)],
    "among a segment": lambda a: [a.chosen(100), a.chosen(100, among=np.abs(SCORES - 0.5) < 0.4)],
    "a whole segment": lambda a: [a.chosen(100), a.chosen(1000, among=np.abs(SCORES - 0.5) < 0.4)],
}


@pytest.fixture(scope="module")
def active():
    return ActiveInference(["accuracy"], diagnostics=False).fit(*REFERENCE)


@pytest.mark.slow
@pytest.mark.parametrize("rounds", ROUNDS)
def test_active_inference_is_unbiased_however_its_labels_come(active, rounds):
    method, truth, estimates = active.fresh(), np.mean((SCORES > 0.5) == Labeller.y), []
    for labeller in (Labeller(method) for _ in range(200)):
        ROUNDS[rounds](labeller)
        estimates.append(method.estimate(labeller.chunk)["accuracy"])
    errors = np.array([e.value for e in estimates]) - truth
    assert abs(errors.mean()) < 3.5 * errors.std() / np.sqrt(200)
    assert np.mean([e.lower <= truth <= e.upper for e in estimates]) >= 0.9
