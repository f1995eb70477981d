"""A model that breaks long after a calm reference, and then recovers. Rows are synthetic, with 25 labels a chunk."""

import numpy as np
import pytest
from samples import WORLDS, draw, realized
from scipy.special import expit, softmax

from pape import DriftPrior, Tracker

METRIC = {"binary": "roc_auc", "multiclass": "accuracy", "regression": "mae"}
CALM, BROKEN, RUNS = 10, 6, 10


def follow(fitted, problem, seed, shares):
    """Each chunk's error, and whether its interval held, with these shares of the labels shuffled."""
    tracker, rng, name, found = fitted.fresh(), np.random.default_rng(seed), METRIC[problem], []
    for number, share in enumerate(shares):
        X, y, scores = draw(400, [seed, number, 1], problem)
        rows = rng.random(400) < share
        y[rows] = rng.permutation(y[rows])
        tracker.label(chunk := tracker.add(X, scores), range(25), y[:25])
        if number >= CALM:
            e, truth = tracker.estimate(chunk)[name], realized(name, y, scores, problem=problem)[name]
            found.append((abs(e.value - truth), e.lower <= truth <= e.upper))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("problem", WORLDS)
def test_a_collapse_and_its_end_are_followed_far_better_than_as_drift(problem):
    shares = [0] * CALM + [1] * BROKEN + [0] * BROKEN
    with_jumps, without = (
        np.array([follow(fitted, problem, seed, shares) for seed in range(RUNS)])
        for prior in (DriftPrior(), DriftPrior(jump_probability=0))
        for fitted in [Tracker([METRIC[problem]], problem=problem, drift=prior).fit(*draw(3000, 0, problem))]
    )
    for part in (slice(BROKEN), slice(BROKEN, None)):
        assert with_jumps[:, part, 0].mean() < 0.8 * without[:, part, 0].mean()
    assert with_jumps[:, :, 1].mean() >= 0.85


def test_a_very_sure_model_s_collapse_is_followed_all_the_way_down():
    def rows(n, rng):
        y = rng.integers(10, size=n)
        return None, y, softmax(4 * (rng.normal(size=(n, 10)) + 4 * np.eye(10)[y]), axis=1)

    rng = np.random.default_rng(0)
    tracker = Tracker(["accuracy"]).fit(*rows(4000, rng))
    for _ in range(6):
        _, y, scores = rows(500, rng)
        tracker.label(chunk := tracker.add(None, scores), range(25), rng.permutation(y)[:25])
    assert tracker.estimate(chunk)["accuracy"].value == pytest.approx(0.1, abs=0.08)


def test_chunks_without_labels_after_a_recovery_are_healthy():
    tracker, rng = Tracker(["roc_auc"]).fit(*draw(4000)), np.random.default_rng(0)
    for number in range(12):
        X, y, scores = draw(1000, 1 + number)
        chunk = tracker.add(X, scores)
        if number < 8:
            tracker.label(chunk, range(1000), rng.permutation(y) if number in (4, 5, 6) else y)
    truth = realized("roc_auc", y, scores)["roc_auc"]
    assert tracker.estimate(chunk)["roc_auc"].value == pytest.approx(truth, abs=0.03)


def test_large_errors_on_a_third_of_the_rows_are_pooled_over_chunks():
    """Each chunk's 25 labels then say far less than as many of the reference's would."""

    def rows(n, rng, share=0.0):
        scores = 100 + 20 * rng.normal(size=n)
        return (
            None,
            np.where(rng.random(n) < share, rng.permutation(scores), scores) + rng.normal(size=n),
            scores,
        )

    rng = np.random.default_rng(0)
    tracker, ratios = Tracker(["mae"], problem="regression").fit(*rows(3000, rng)), []
    for _ in range(20):
        _, y, scores = rows(1000, rng, share=1 / 3)
        tracker.label(chunk := tracker.add(None, scores), range(25), y[:25])
        ratios.append(tracker.estimate(chunk)["mae"].value / np.abs(y - scores).mean())
    assert np.abs(np.log(ratios[5:])).mean() < 0.15


def test_a_regression_that_never_erred_is_followed_once_it_does():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=1000)
    tracker = Tracker(["mae"], problem="regression").fit(None, scores, scores)
    for _ in range(3):
        chunk = tracker.add(None, scores := rng.normal(size=400))
        tracker.label(chunk, range(100), scores[:100] + rng.normal(size=100))
    assert tracker.estimate(chunk)["mae"].value == pytest.approx(0.8, rel=0.25)


def test_a_collapse_keeps_the_weighted_share_of_positives():
    rng = np.random.default_rng(0)
    scores = expit(2 * rng.normal(size=40_000) - 3.5)
    y = rng.random(40_000) < scores
    kept = y | (rng.random(40_000) < 0.1)
    whole = Tracker().fit(None, y, scores)
    sampled = Tracker().fit(None, y[kept], scores[kept], sample_weight=np.where(y, 1, 10)[kept])
    np.testing.assert_allclose(sampled._bank.jumps.means[2, 0], whole._bank.jumps.means[2, 0], atol=0.3)
