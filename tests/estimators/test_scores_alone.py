"""No features, and logits."""

import numpy as np
import pytest
from samples import draw, realized, values
from scipy.special import logit

import pape
from pape import InputError, baselines

METRIC = {"binary": "accuracy", "multiclass": "accuracy", "regression": "mae"}
METHODS = [pape.DoublyRobust, pape.PAPE, baselines.ImportanceWeighting, baselines.DLE]


def chunk_of_unsure_rows(problem):
    """A shift that the scores show."""
    _, y, scores = draw(6_000, seed=1, problem=problem)
    confidence = {"binary": lambda: np.abs(scores - 0.5), "multiclass": lambda: scores.max(axis=1)}
    keep = np.argsort(confidence.get(problem, lambda: scores)())[:3_000]
    return y[keep], scores[keep]


@pytest.mark.parametrize(
    ("method", "problem"), [(method, problem) for method in METHODS for problem in method.needs.problems]
)
def test_a_method_follows_a_shift_of_the_scores_without_features(method, problem):
    _, y, scores = draw(5_000, problem=problem)
    metric = METRIC[problem]
    truth, chunk = chunk_of_unsure_rows(problem)
    result = method([metric], problem=problem).fit(None, y, scores).estimate(None, chunk)
    assert values(result) == pytest.approx(realized([metric], truth, chunk, problem=problem), rel=0.06)


@pytest.mark.parametrize("problem", METRIC)
def test_the_tracker_takes_labels_without_features(problem):
    _, y, scores = draw(2_000, problem=problem)
    metric = METRIC[problem]
    truth, chunk = chunk_of_unsure_rows(problem)
    tracker = pape.Tracker([metric], problem=problem).fit(None, y, scores)
    number = tracker.add(None, chunk)
    before = tracker.estimate(number)[metric]
    rows = tracker.choose(number, 200)
    tracker.label(number, rows, truth[rows])
    after = tracker.estimate(number)[metric]
    assert after.upper - after.lower < before.upper - before.lower
    assert after.lower < realized([metric], truth, chunk, problem=problem)[metric] < after.upper


def test_features_that_are_needed_or_were_fitted_on_are_asked_for():
    X, y, scores = draw(500)
    with pytest.raises(InputError, match="scores alone"):
        baselines.ReverseTesting().fit(None, y, scores)
    with pytest.raises(InputError, match="the reference had"):
        pape.DoublyRobust().fit(X, y, scores).estimate(None, scores)


@pytest.mark.parametrize("problem", ["binary", "multiclass"])
@pytest.mark.parametrize("method", [pape.DoublyRobust, pape.CBPE, baselines.ATC])
def test_logits_give_what_their_probabilities_give(method, problem):
    (X, y, scores), (later, _, chunk) = draw(1_000, problem=problem), draw(400, 1, problem)
    to_logits = logit if problem == "binary" else lambda p: np.log(p) + 7
    expected = method(["accuracy"]).fit(X, y, scores).estimate(later, chunk)
    found = method(["accuracy"], logits=True).fit(X, y, to_logits(scores)).estimate(later, to_logits(chunk))
    assert values(found) == pytest.approx(values(expected), abs=1e-6)
    with pytest.raises(InputError, match="looks like probabilities"):
        method(logits=True).fit(X, y, scores)
    with pytest.raises(InputError, match="logits=True"):
        method().fit(X, y, to_logits(scores))
