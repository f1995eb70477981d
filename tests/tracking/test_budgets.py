"""How many labels the tracker asks for, against what that many then do."""

import numpy as np
import pytest
from samples import draw
from scipy.special import expit, logit

from pape import InputError, Tracker


def width(tracker, metric):
    found = tracker.estimate(0)[metric]
    return found.upper - found.lower


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "metric"), [("binary", "accuracy"), ("multiclass", "accuracy"), ("regression", "mae")]
)
def test_the_labels_for_a_width_reach_it_and_half_as_many_do_not(problem, metric):
    fitted = Tracker([metric], problem=problem).fit(*draw(3000, 0, problem))
    ratios = []
    for X, y, scores in (draw(1000, seed, problem) for seed in range(1, 9)):
        (tracker := fitted.fresh()).add(X, scores)
        wanted = 0.6 * width(tracker, metric)
        rows = tracker.choose(0, width=wanted)
        for some in (tracker.choose(0, len(rows) // 2), rows):
            (twin := fitted.fresh()).label(twin.add(X, scores), some, y[some])
            ratios.append(width(twin, metric) / wanted)
    with_half, with_all = np.median(np.reshape(ratios, (-1, 2)), axis=0)
    assert 0.85 < with_all < 1.05 < with_half


def drifting(n, seed, offsets):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.5, 0.95, n)
    return rng.random((n, 1)), rng.random(n) < expit(logit(scores) + offsets), scores


def test_the_labels_that_would_decide_it_mostly_do():
    fitted = Tracker(["accuracy"]).fit(*drifting(15_000, 0, np.repeat(2 * np.sin(2 * np.arange(15)), 1000)))
    decided = []
    for seed in range(1, 21):
        X, y, scores = drifting(1000, seed, np.sin(seed))
        (tracker := fitted.fresh()).add(X, scores)
        assert tracker.estimate(0).cannot_tell
        needed = tracker.labels_needed(0)
        assert 0 < needed < 50
        rows = tracker.choose(0, needed)
        tracker.label(0, rows, y[rows])
        decided.append(not tracker.estimate(0).cannot_tell)
    assert np.mean(decided) >= 0.6


def test_only_rows_that_can_be_labelled_are_chosen_and_they_may_not_be_enough():
    tracker, (X, _, scores) = Tracker(["accuracy", "f1"]).fit(*draw(2000)), draw(500, 1)
    tracker.add(X, scores)
    approved = scores <= 0.5
    assert approved[tracker.choose(0, 60, among=approved)].tolist() == [True] * 60
    assert tracker.labels_needed(0) == len(tracker.choose(0, width={"f1": 0.9})) == 0
    assert tracker.labels_needed(0, 0.01, among=approved) is None
    for settings, message in [
        ({"width": 0.01, "among": approved}, "can be that narrow"),
        ({"width": 0}, "above 0"),
        ({"width": {"f2": 0.1}}, "not among the metrics"),
        ({"width": 0.1, "budget": 5}, "not both"),
    ]:
        with pytest.raises(InputError, match=message):
            tracker.choose(0, **settings)


def test_labels_are_counted_for_rows_out_of_support_that_hold_a_new_class():
    tracker = Tracker(["accuracy"]).fit(*draw(600, 0, "multiclass"))
    X, y, scores = draw(300, 1, "multiclass")
    chunk = tracker.add(X.assign(x1=X["x1"] + 20), scores)
    tracker.label(chunk, range(20), [7, 7, 7, *y[3:20]], new_classes=True, audit=True)
    assert 0 < tracker.labels_needed(chunk, 0.1) < 280
