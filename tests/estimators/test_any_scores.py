"""Where nothing has shifted, `DoublyRobust` is never much worse than CBPE or DLE, however the scores are distorted."""

import numpy as np
import pytest
from distorted_scores import Distortion
from samples import draw, values
from scipy.special import expit

from pape import DoublyRobust, Tracker
from pape.estimators.doubly_robust import Correction
from pape.learners.tilts import ClassTilt
from pape.metrics import Rows

DISTORTIONS = [
    *(Distortion(2, scale) for scale in (0.3, 1, 10)),
    Distortion(2, offset=3),
    Distortion(2, 3, decimals=1),
    Distortion(2, weights="amounts"),
    Distortion(2, weights="sampled"),
    Distortion(5, 10),
    Distortion(0, 10),
    Distortion(0, weights="sampled"),
    *(Distortion(count, scale) for count in (3, 10, 20) for scale in (0.3, 1, 2, 10)),
    *(Distortion(count, 2, offset=2) for count in (3, 20)),
    *(Distortion(count, 3, decimals=2) for count in (3, 20)),
    *(Distortion(count, weights=kind) for count in (3, 10) for kind in ("amounts", "sampled")),
    *(Distortion(0, scale) for scale in (0.3, 1)),
    Distortion(0, offset=3),
    Distortion(0, decimals=-1),
    Distortion(0, weights="amounts"),
]


@pytest.mark.slow
@pytest.mark.parametrize("distortion", DISTORTIONS, ids=str)
def test_every_metric_s_error_is_at_most_a_fifth_more(distortion):
    """Of many references, since most of a method's own error is that of its reference."""
    seeds = range({0: 6, 2: 24}.get(distortion.n_classes, 12))
    ratios = distortion.error_ratios(seeds, chunks=4, with_features=distortion.n_classes != 2)
    assert ratios.max() <= 1.2, ratios.to_dict()


@pytest.mark.parametrize("problem", [Distortion(2, weights="sampled"), Distortion(0, weights="sampled")])
def test_the_tracker_takes_a_reference_that_was_sampled_by_its_labels(problem):
    rng = np.random.default_rng(0)
    X, y, scores, weights = problem.draw(6_000, rng, is_reference=True)
    name = "precision" if problem.n_classes else "bias"
    tracker = Tracker([name], **problem.problem.settings).fit(X, y, scores, sample_weight=weights)
    X, y, scores, weights = problem.draw(20_000, rng)
    truth = y[scores > 0.5].mean() if problem.n_classes else np.mean(scores - y)
    found = tracker.estimate(tracker.add(X, scores, sample_weight=weights))[name]
    assert found.value == pytest.approx(truth, abs=0.02 if problem.n_classes else 0.08)
    assert found.upper - found.lower < (0.1 if problem.n_classes else 0.6)


def test_one_wild_weight_does_not_blind_the_outcome_model():
    (X, y, scores), chunk = draw(3000, miscalibrated=True), draw(1000, 1, miscalibrated=True)
    plain = DoublyRobust().fit(X, y, scores).estimate(chunk.X, chunk.scores)
    fitted = DoublyRobust().fit(X, y, scores, sample_weight=np.append(1e6, np.ones(2999)))
    weighted = fitted.estimate(chunk.X, chunk.scores, sample_weight=np.ones(1000))
    assert values(weighted) == pytest.approx(values(plain), abs=0.04)


def test_copies_of_the_reference_s_rows_make_the_correction_no_bolder():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.2, 0.8, 200)
    terms = 1.0 * (rng.random(200) < scores + 0.15)[:, None]
    weights = rng.lognormal(size=200)

    def correction(copies, design_effect):
        own = np.tile(np.arange(200), copies)
        rows, fitted = Rows.of(scores[own], scores[own] > 0.5), scores[own, None]
        tilt = ClassTilt(rows, fitted, terms[own])
        return Correction(tilt, rows, fitted, terms[own], design_effect, 0.15)(weights[own])[0]

    assert correction(8, 8) == pytest.approx(correction(1, 1), rel=0.02)
    assert correction(8, 1) > 2 * correction(1, 1)


def test_a_repeated_reference_hands_its_design_effect_to_the_correction():
    (X, y, scores), rows = draw(400), np.tile(np.arange(400), 8)
    weights = np.exp(X["x3"].to_numpy())
    once, repeated = (
        DoublyRobust(base_learners=())
        .fit(X.iloc[own], y[own], scores[own])
        ._forecaster._correction(weights[own])
        for own in (np.arange(400), rows)
    )
    assert once[0] > 0.02 and repeated[0] == pytest.approx(once[0], rel=0.1)


def test_a_few_rows_that_stand_for_a_whole_class_keep_their_weight():
    rng = np.random.default_rng(0)
    y = np.arange(4040) % 101 > 0
    scores = expit(2 * (rng.normal(size=4040) + 2 * y - 1))
    fitted = DoublyRobust(["accuracy"]).fit(None, y, scores, sample_weight=np.where(y, 1, 1000))
    y = rng.random(20_000) < 1 / 11
    scores = expit(2 * (rng.normal(size=20_000) + 2 * y - 1))
    found = fitted.estimate(None, scores, sample_weight=np.ones(20_000))["accuracy"].value
    assert found == pytest.approx(np.mean((scores > 0.5) == y), abs=0.06)


@pytest.mark.parametrize("counted", [2, 90])
def test_rows_of_no_weight_are_no_part_of_the_likelihood(counted):
    weights = 1.0 * (np.arange(10_000) < counted)
    found = Rows.of(np.zeros(10_000), np.zeros(10_000, dtype=bool), weights).likelihood_weights
    np.testing.assert_allclose(found, weights, atol=1e-4)
