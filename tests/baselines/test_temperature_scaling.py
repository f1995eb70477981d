"""Temperature scaling, and the two baselines that start from it."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from pape.baselines import COTT, AverageConfidence


def draw(n, n_classes, signal, seed):
    """Labels, and logits that are calibrated."""
    rng = np.random.default_rng(seed)
    logits = signal * rng.normal(size=(n, n_classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), logits


def scores(logits, temperature=1):
    p = softmax(logits / temperature, axis=1)
    return p[:, 1] if p.shape[1] == 2 else p


def estimate(method, y, reference, chunk):
    return method.fit(None, y, reference).estimate(None, chunk)["accuracy"].value


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_temperature_minimises_the_log_loss(n_classes):
    (y, reference), (_, chunk) = draw(500, n_classes, 2, 0), draw(500, n_classes, 1, 1)
    best = minimize_scalar(lambda t: log_loss(y, scores(reference, t)), bounds=(0.5, 2)).x
    found = estimate(AverageConfidence(), y, scores(reference, 3), scores(chunk, 3))
    assert found == pytest.approx(softmax(chunk / best, axis=1).max(axis=1).mean(), abs=1e-5)


@pytest.mark.parametrize("method", [AverageConfidence, COTT])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("is_separated", [False, True])
def test_sharpening_the_scores_moves_no_estimate(method, n_classes, is_separated):
    (y, reference), (_, chunk) = draw(1000, n_classes, 2, 0), draw(1000, n_classes, 1, 1)
    y, chunk[:, 0] = reference.argmax(axis=1) if is_separated else y, chunk[:, 0] + 1
    found = [estimate(method(), y, scores(reference, t), scores(chunk, t)) for t in (0.6, 1, 5)]
    assert np.ptp(found) < 0.002


def test_a_reference_without_errors_follows_the_rule_of_succession():
    y = np.tile([0, 1], 49)
    sure = np.where(y, 0.7, 0.3)
    assert estimate(AverageConfidence(), y, sure, sure) == pytest.approx(99 / 100)


@pytest.mark.parametrize("method", [AverageConfidence, COTT])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_of_0_and_1_give_the_references_accuracy(method, n_classes):
    y, logits = draw(2000, n_classes, 2, 0)
    votes = np.eye(n_classes)[logits.argmax(axis=1)]
    votes = votes[:, 1] if n_classes == 2 else votes
    assert estimate(method(), y, votes, votes) == pytest.approx(np.mean(logits.argmax(axis=1) == y))


def test_scores_worse_than_chance_give_chance():
    y, logits = draw(1000, 5, 1, 0)
    assert estimate(AverageConfidence(), y, scores(-logits), scores(-logits)) == pytest.approx(0.2, abs=0.001)


def test_confidence_is_in_the_class_that_the_threshold_predicts():
    y, logits = draw(20_000, 2, 2, 0)
    found = estimate(AverageConfidence(threshold=0.2), y, scores(logits, 3), np.full(50, expit(-1 / 3)))
    assert found == pytest.approx(expit(-1), abs=0.01)
