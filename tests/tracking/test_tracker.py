"""The tracker on simulated streams."""

import numpy as np
import pytest
from samples import WORLDS, draw, realized, values

from pape import DoublyRobust, DriftPrior, InputError, Tracker
from pape.baselines import LabelsAlone

METRIC = {"binary": "accuracy", "multiclass": "accuracy", "regression": "mae"}


@pytest.fixture(scope="module", params=WORLDS)
def problem(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(problem):
    return Tracker(problem=problem).fit(*draw(5000, 0, problem))


@pytest.fixture
def tracker(fitted):
    return fitted.fresh()


def follow(method, problem, budget, seeds, **world):
    """Each chunk's error, interval width and whether the interval held, with `budget` random labels."""
    found = []
    for X, y, scores in (draw(600, seed, problem, **world) for seed in seeds):
        chunk = method.add(X, scores)
        method.label(chunk, range(budget), y[:budget])
        truth = realized(METRIC[problem], y, scores, problem=problem)[METRIC[problem]]
        e = method.estimate(chunk)[METRIC[problem]]
        found.append((abs(e.value - truth), e.upper - e.lower, e.lower <= truth <= e.upper))
    return np.array(found)


def test_a_few_labels_follow_a_concept_shift_that_none_cannot_see(fitted, problem):
    alone = LabelsAlone(problem=problem).fit(*draw(500, 0, problem))
    blind, few, audit = (
        follow(method, problem, budget, range(1, 25), x1_effect=1)[4:].mean(axis=0)
        for method, budget in [(fitted.fresh(), 0), (fitted.fresh(), 25), (alone, 25)]
    )
    assert few[0] < blind[0] / 2 and few[0] < 0.8 * audit[0]
    assert few[2] >= 0.8 > 0.5 > blind[2]


def test_without_drift_labels_do_no_harm(fitted, problem):
    none, few = (follow(fitted.fresh(), problem, budget, range(1, 41)).mean(axis=0) for budget in (0, 25))
    assert few[0] < 1.1 * none[0]
    assert few[1] < 1.25 * none[1]  # Only with labels does the interval allow for a break.
    assert few[2] >= 0.9


@pytest.mark.slow
def test_but_for_breaks_labels_narrow_the_interval(problem):
    fitted = Tracker(problem=problem, drift=DriftPrior(jump_probability=0)).fit(*draw(5000, 0, problem))
    none, few = (follow(fitted.fresh(), problem, budget, range(1, 41)).mean(axis=0) for budget in (0, 25))
    assert few[1] < none[1]


def test_a_long_calm_does_not_hide_a_new_drift():
    fitted, errors = Tracker(["accuracy"], diagnostics=False).fit(*draw(5000)), []
    for calm in (2, 100):
        tracker = fitted.fresh()
        follow(tracker, "binary", 50, range(100, 100 + calm))
        errors.append(follow(tracker, "binary", 50, range(1, 9), x1_effect=1)[3:, 0].mean())
    assert max(errors) < 0.04


def test_a_drifting_reference_widens_the_intervals():
    calm = draw(6000)
    stretches = [draw(500, seed, x1_effect=-1 + 1.5 * np.sin(seed)) for seed in range(12)]
    drifting = [np.concatenate(part) for part in zip(*stretches, strict=True)]
    chunk, widths = draw(600, seed=50), []
    for X, y, scores in (calm, drifting):
        tracker = Tracker(["accuracy"]).fit(np.asarray(X)[:, :4].astype(float), y, scores)
        e = tracker.estimate(tracker.add(chunk.X.to_numpy()[:, :4].astype(float), chunk.scores))["accuracy"]
        widths.append(e.upper - e.lower)
    assert widths[1] > 1.5 * widths[0]


def test_it_starts_from_the_label_free_estimate(tracker, problem):
    X, _, scores = draw(600, 1, problem, shift=0.5)
    free = DoublyRobust(problem=problem).fit(*draw(5000, 0, problem)).estimate(X, scores)
    assert values(tracker.estimate(tracker.add(X, scores))) == pytest.approx(values(free), rel=0.01)


def test_a_fully_labelled_chunk_gives_every_metric_s_realized_value(problem):
    names = Tracker(problem=problem).fit(*draw(300, 0, problem)).problem_.metric_names
    tracker, (X, y, scores) = (
        Tracker(names, problem=problem).fit(*draw(600, 0, problem)),
        draw(200, 1, problem),
    )
    tracker.label(tracker.add(X, scores), range(40), y[:40])
    assert all(e.lower <= e.value <= e.upper for e in tracker.estimate(0).values())
    tracker.label(0, range(200), y)
    table = tracker.estimate(0).to_frame().set_index("metric")
    for column in ("estimate", "lower", "upper"):
        assert table[column].to_dict() == pytest.approx(realized(names, y, scores, problem=problem), abs=1e-6)


def test_late_labels_revise_earlier_chunks_whatever_their_order(fitted, problem):
    chunks, metric = [draw(400, seed, problem, x1_effect=1) for seed in (1, 2, 3)], METRIC[problem]
    truth, revised = realized(metric, *chunks[0][1:], problem=problem)[metric], []
    for order in ([1, 2], [2, 1]):
        tracker = fitted.fresh()
        for X, _, scores in chunks:
            tracker.add(X, scores)
        before = tracker.estimate(0)[metric].value
        for chunk in order:
            tracker.label(chunk, range(400), chunks[chunk].y)
        revised.append(tracker.estimate(0)[metric].value)
    assert revised[0] == pytest.approx(revised[1])
    assert abs(revised[0] - truth) < 0.75 * abs(before - truth)  # The change may have come after it.


def test_chosen_rows_are_new_and_narrow_the_interval_more_than_random_ones(fitted, problem):
    X, y, scores = draw(600, 1, problem)
    widths = []
    for choose in (lambda tracker: tracker.choose(0, budget=200), lambda tracker: np.arange(200)):
        tracker = fitted.fresh()
        tracker.add(X, scores)
        rows = choose(tracker)
        tracker.label(0, rows, y[rows])
        assert len({*rows, *tracker.choose(0, budget=25)}) == 225
        widths.append(np.subtract(*tracker.estimate(0).to_frame()[["upper", "lower"]].to_numpy().T).sum())
    assert widths[0] < widths[1]


@pytest.mark.parametrize(("world", "cause"), [({"shift": 1.2}, "inputs"), ({"x1_effect": 1}, "concept")])
def test_a_change_is_put_down_to_its_cause(world, cause):
    tracker = Tracker(["f1"]).fit(*draw(8000))
    for X, y, scores in (draw(1000, seed, **world) for seed in range(1, 7)):
        tracker.label(chunk := tracker.add(X, scores), range(100), y[:100])
    change = tracker.explain(chunk)["f1"]
    assert change.inputs + change.concept == pytest.approx(change.total)
    assert getattr(change, cause) / change.total > 0.75
    assert (change.lower <= 0 <= change.upper) == (cause == "inputs")


@pytest.mark.parametrize(
    ("chunk", "rows", "y", "message"),
    [
        (0, [5, 0], [1, 0], "Position 0 of chunk 0 is labelled both"),
        (0, [5, 5], [1, 0], "Position 5 of chunk 0 is labelled both"),
        (0, [5, 100], [1, 1], "out of range"),
        (0, [5, -1], [1, 1], "out of range"),
        (0, [5, 6.5], [1, 1], "whole numbers"),
        (0, [5, 6], [1, 7], "the first at row 1"),
        (0, [5, 6], [1, None], "missing"),
        (0, [5, 6], [1], "2 positions"),
        (1, [5], [1], "no chunk 1"),
    ],
)
@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_a_bad_label_gets_a_message_and_changes_nothing(kind, chunk, rows, y, message):
    tracker, (X, _, scores) = Tracker(["accuracy"]).fit(*draw(100, 0, kind)), draw(100, 1, kind)
    tracker.label(tracker.add(X, scores), [0, 0], [1, 1])
    before = tracker.estimate(0)["accuracy"]
    with pytest.raises(InputError, match=message):
        tracker.label(chunk, rows, y)
    assert tracker.estimate(0)["accuracy"] == before
    assert len(tracker.choose(0, budget=100)) == 99


def test_a_concept_shift_is_claimed_only_once_labels_have_shown_it(tracker, problem):
    follow(tracker, problem, 100, range(1, 7))
    follow(tracker, problem, 0, [7], x1_effect=1)
    follow(tracker, problem, 100, range(8, 14), x1_effect=1)
    sides = [chunk[METRIC[problem]] for chunk in tracker.concept_shifts()]
    assert sides[:7] == [""] * 7
    assert sides[-1] == ("above" if problem == "regression" else "below")


def test_labels_of_one_class_alone_show_no_concept_shift():
    tracker = Tracker(["accuracy"]).fit(*draw(3000))
    for X, y, scores in (draw(600, seed) for seed in range(1, 6)):
        errors_of_one_class = np.flatnonzero((y == 1) & (scores < 0.5))
        tracker.label(tracker.add(X, scores), errors_of_one_class, y[errors_of_one_class])
    assert tracker.concept_shifts() == [{"accuracy": ""}] * 5


def test_the_prior_forecast_knows_earlier_chunks_labels_but_not_the_chunk_s_own(tracker, problem):
    follow(tracker, problem, 100, range(1, 4), x1_effect=1)
    X, y, scores = draw(600, 4, problem, x1_effect=1)
    before = tracker.estimate(chunk := tracker.add(X, scores))
    tracker.label(chunk, range(600), y)
    assert before.prior_forecast is None
    np.testing.assert_allclose(tracker.estimate(chunk).prior_forecast.expected, before.forecast.expected)
