"""The tracker on synthetic streams whose positives are reported first."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import draw, realized

from pape import InputError, Tracker
from pape.baselines import Completeness, LabelsAlone, WaitForMaturity
from pape.estimators.adapter import Adapter
from pape.estimators.held_chunk import Timing
from pape.tracking.replay import Chunk, LabelPolicy, replay

SIZE, WINDOW = 600, 5


def timed(n, seed, start, problem="binary", pace=1, group=1, **world):
    """A chunk takes one unit of time. Rows come in `group`s that share everything."""
    X, y, scores = draw(n // group, seed, problem, **world)
    delays = np.where(y > 0, np.random.default_rng(seed).exponential(1.5, len(y)).clip(max=WINDOW), WINDOW)
    rows = np.arange(len(y)).repeat(group)
    time = start + (1 + rows) * group / SIZE
    scores = scores[rows] + (group > 1) * np.random.default_rng(seed).normal(0, 1e-9, scores[rows].shape)
    predictions = scores > 0.5 if scores.ndim == 1 else scores.argmax(axis=1)
    return Chunk(
        X.iloc[rows],
        scores.clip(0, 1),
        predictions,
        1.0 * y[rows],
        timing=Timing(time, None, time + pace * delays[rows]),
    )


@cache
def fitted(method=Tracker, problem="binary", group=1):
    reference = timed(12 * SIZE, 0, -12, problem, group=group)
    return method(["accuracy"], diagnostics=False).fit(
        reference.X, reference.labels.astype(int), reference.scores, **reference.timing._asdict()
    )


def follow(method, chunks, age=0):
    """Each chunk's error, whether its interval held, and its warnings' codes."""
    records = []
    for chunk, estimate in replay(Adapter(method), chunks, LabelPolicy(age=age)):
        result = estimate()
        truth = np.mean(chunk.predictions == chunk.labels)
        found = result["accuracy"]
        codes = {notice.code for notice in result.warnings}
        records.append(
            (abs(found.value - truth), found.lower <= truth <= found.upper, found.upper - found.lower, codes)
        )
    return pd.DataFrame(records, columns=["error", "held", "width", "codes"])


def stream(count, first_seed=1, **settings):
    return [timed(SIZE, first_seed + number, number, **settings) for number in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["binary", "multiclass"])
def test_it_follows_a_concept_shift_long_before_labels_mature(problem):
    chunks = stream(4, problem=problem) + stream(10, problem=problem, x1_effect=1)[4:]
    ours, waiting, so_far = (
        follow(fitted(method, problem).fresh(), chunks, age=1)["error"][5:].mean()
        for method in (Tracker, WaitForMaturity, LabelsAlone)
    )
    assert ours < 0.4 * waiting and ours < so_far


def test_without_drift_intervals_hold_and_narrow_as_labels_come():
    young, older = (follow(fitted().fresh(), stream(25), age) for age in (0, 2))
    assert young["held"].mean() >= 0.88 and older["held"].mean() >= 0.88
    assert older["width"].mean() < 0.75 * young["width"].mean()
    assert set().union(*young["codes"], *older["codes"]) == set()


def test_an_estimate_slides_to_the_realized_value_and_stays_within_reach():
    tracker, chunk = fitted().fresh(), timed(SIZE, 1, 0, x1_effect=1)
    tracker.add(chunk.X, chunk.scores, time=chunk.timing.time)
    is_right = chunk.predictions == chunk.labels
    errors = []
    for now in (1, 2, 4, 5.5, 6):
        known = chunk.timing.label_time <= now
        tracker.label(0, known, chunk.labels[known], label_time=chunk.timing.label_time[known])
        tracker.advance(now)
        found = tracker.estimate(0)["accuracy"]
        least, most = (is_right & known).mean(), (is_right | ~known).mean()
        assert least - 1e-9 <= found.lower <= found.value <= found.upper <= most + 1e-9
        errors.append(abs(found.value - is_right.mean()))
    assert errors[0] > errors[2] and errors[2] < 0.015 and errors[-1] < 1e-9


def test_silence_is_evidence():
    values = []
    for now in (1, 1.02):  # No label has come, which only the later time makes surprising.
        tracker, chunk = fitted().fresh(), timed(SIZE, 1, 1)
        tracker.add(chunk.X, chunk.scores, time=np.ones(SIZE))
        tracker.advance(now)
        values.append(tracker.forecast(0).expected.mean())
    assert values[1] < values[0] - 0.003


@pytest.mark.parametrize(("pace", "side"), [(2, "slower"), (0.5, "faster")])
def test_a_change_of_pace_is_named_and_is_no_concept_shift(pace, side):
    tracker = fitted().fresh()
    found = follow(tracker, stream(4) + stream(22, pace=pace)[4:], age=1)
    assert found["held"].mean() >= 0.85
    assert not any(shift["accuracy"] for shift in tracker.concept_shifts())
    assert f"become {side}" in " ".join(tracker.estimate(5).warnings)
    assert tracker.estimate(1).warnings == []


def test_a_feed_of_labels_that_stops_is_not_taken_for_a_change_in_the_outcomes():
    chunks = stream(9)
    for chunk in chunks:
        chunk.timing.label_time[chunk.timing.label_time > 3] = np.inf
    found = follow(fitted().fresh(), chunks, age=2)
    assert found["error"].max() < 0.06
    assert "delays_changed" in found["codes"].iloc[-1]


def test_rows_that_come_in_groups_widen_the_intervals():
    assert follow(fitted(group=10).fresh(), stream(25, group=10), age=2)["held"].mean() >= 0.85


def test_declined_rows_silence_is_no_evidence():
    chunks = stream(10)
    for chunk in chunks:
        chunk.timing.label_time[chunk.predictions] = np.inf
    found = follow(fitted().fresh(), chunks, age=1)[2:]
    assert all("unlabelled_region" in codes for codes in found["codes"])
    assert found["error"].mean() < 0.025


def test_a_label_that_is_never_reported_is_known_when_due_and_may_be_overruled():
    reference, chunk = timed(12 * SIZE, 0, -12), timed(SIZE, 1, 0)
    time, _, label_time = reference.timing
    times = {"time": time, "label_time": np.where(reference.labels, label_time, np.nan), "due": time + WINDOW}
    with pytest.raises(InputError, match="name it as unreported_label"):
        Tracker().fit(reference.X, reference.labels, reference.scores, **times)
    tracker = Tracker(["accuracy"], unreported_label=0).fit(
        reference.X, reference.labels, reference.scores, **times
    )
    tracker.add(chunk.X, chunk.scores, time=chunk.timing.time, due=chunk.timing.time + WINDOW)
    positives = np.flatnonzero(chunk.labels)
    tracker.label(
        0, positives[1:], chunk.labels[positives[1:]], label_time=chunk.timing.label_time[positives[1:]]
    )
    tracker.advance(7)
    assert len(tracker.choose(0)) == 0
    tracker.label(0, positives[:1], [1], label_time=7)
    truth = realized("accuracy", chunk.labels, chunk.scores)["accuracy"]
    assert tracker.estimate(0).to_frame().loc[0, ["estimate", "lower", "upper"]].tolist() == pytest.approx(
        [truth] * 3
    )


def test_dates_give_what_days_do():
    reference, chunk = timed(6 * SIZE, 0, -6), timed(SIZE, 1, 0)
    known = chunk.timing.label_time <= 2
    values = []
    for spell in (
        np.asarray,
        lambda days: pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(days, "D"),
    ):
        time, _, label_time = reference.timing
        tracker = Tracker(["f1"]).fit(
            reference.X, reference.labels, reference.scores, time=spell(time), label_time=spell(label_time)
        )
        tracker.add(chunk.X, chunk.scores, time=spell(chunk.timing.time))
        tracker.label(0, known, chunk.labels[known], label_time=spell(chunk.timing.label_time[known]))
        values.append(tracker.estimate(0)["f1"].value)
    assert values[0] == pytest.approx(values[1], abs=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracker, chunk: tracker.add(chunk.X, chunk.scores), "Pass time"),
        (lambda tracker, chunk: tracker.add(chunk.X, chunk.scores, time=[1, 2]), "2 values for 600 rows"),
        (lambda tracker, chunk: tracker.add(chunk.X, chunk.scores, time=1, due=2), "for both"),
        (lambda tracker, chunk: tracker.label(0, [3], [1], label_time=[-1]), "before their row's time"),
        (lambda tracker, chunk: tracker.advance("2024-01-01"), "must be numbers"),
    ],
)
def test_a_bad_time_gets_a_message_and_changes_nothing(call, message):
    tracker, chunk = fitted().fresh(), timed(SIZE, 1, 0)
    tracker.add(chunk.X, chunk.scores, time=chunk.timing.time)
    before = tracker.estimate(0)["accuracy"]
    with pytest.raises(InputError, match=message):
        call(tracker, chunk)
    assert tracker.estimate(0)["accuracy"] == before


def test_the_baselines_know_a_mature_chunk_and_completeness_a_young_one():
    chunks = stream(8, x1_effect=1)
    for method in (WaitForMaturity, Completeness):
        assert follow(fitted(method).fresh(), chunks, age=WINDOW)["error"].max() < 1e-9
    assert follow(fitted(Completeness).fresh(), chunks, age=2)["error"].mean() < 0.02


def test_a_class_that_the_reference_lacks_may_be_reported():
    tracker, chunk = fitted(problem="multiclass").fresh(), timed(SIZE, 1, 0, "multiclass")
    tracker.add(chunk.X, chunk.scores, time=chunk.timing.time)
    known = chunk.timing.label_time <= 2
    labels = np.append(99, chunk.labels[known][1:])
    tracker.label(0, known, labels, label_time=chunk.timing.label_time[known], new_classes=True)
    assert tracker.estimate(0)["accuracy"].value == pytest.approx(
        np.mean(chunk.predictions == chunk.labels), abs=0.04
    )


def test_bounded_delays_that_stretch_are_caught_once_a_label_is_later_than_any_before():
    def uniform(chunk, longest):
        delays = np.random.default_rng(len(chunk.labels)).uniform(0, longest, len(chunk.labels))
        chunk.timing.label_time[:] = chunk.timing.time + np.where(chunk.labels, delays, WINDOW)
        return chunk

    reference = uniform(timed(12 * SIZE, 0, -12), 2)
    tracker = Tracker(["accuracy"]).fit(
        reference.X, reference.labels, reference.scores, **reference.timing._asdict()
    )
    found = follow(tracker, [uniform(chunk, 4) for chunk in stream(14)], age=2)
    assert "delays_changed" in found["codes"][0]
    assert found["held"].mean() >= 0.85


def test_a_chunk_that_matures_after_its_last_label_informs_later_ones():
    chunks, values = stream(2, pace=0.1, x1_effect=1), []
    for looks_early in (False, True):
        method = fitted(WaitForMaturity).fresh()
        for chunk in chunks:
            number = method.add(chunk.X, chunk.scores, time=chunk.timing.time)
            method.label(number, range(SIZE), chunk.labels, label_time=chunk.timing.label_time)
        last = method.add(chunk.X, chunk.scores, time=2)
        if looks_early:
            method.estimate(last)
        method.advance(WINDOW + 1.5)
        values.append(method.estimate(last)["accuracy"].value)
    assert values[0] == values[1]
