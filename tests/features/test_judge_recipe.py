"""The recipe of docs/text-and-images.md, as it is written."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

PAGE = (Path(__file__).parents[2] / "docs/text-and-images.md").read_text("utf-8")
WITH_A_REAL_JUDGE, RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def accuracy(rows, column="label"):
    return np.mean((rows["score"] > 0.5) == rows[column])


def simulated(count, rng, model_skill=1.0, judge_errors=0.1):
    evidence = rng.normal(0, 2.5, count)
    label = rng.random(count) < expit(model_skill * evidence)
    verdict = label ^ (rng.random(count) < judge_errors)
    return pd.DataFrame({"score": expit(evidence), "label": label, "verdict": verdict})


def run(reference, week):
    exec(RECIPE, names := {"reference": reference, "week": week})
    return names["tracker"], names["tracker"].estimate(names["number"])["accuracy"]


def test_a_simulated_judge_reveals_much_of_a_drop_that_the_scores_hide():
    rng = np.random.default_rng(0)
    reference, week = simulated(3_000, rng), simulated(1_500, rng, model_skill=0.3)
    _, estimate = run(reference, week)
    assert abs(estimate.value - accuracy(week)) < 0.6 * (accuracy(reference) - accuracy(week))


def errors_with_a_careless_judge(seed):
    """Over the second half of 16 weeks: with audits, without them, and with the verdicts taken for labels."""
    rng = np.random.default_rng(seed)
    weeks = [simulated(1_000, rng, judge_errors=0.35) for _ in range(16)]
    tracker, _ = run(simulated(3_000, rng), weeks[0])
    unaudited = tracker.fresh()
    errors = []
    for week in weeks[1:]:
        number, other = (method.add(week[["verdict"]], week["score"]) for method in (tracker, unaudited))
        audit = tracker.choose(number, budget=25)
        tracker.label(number, audit, week["label"].iloc[audit])
        estimates = [tracker.estimate(number)["accuracy"].value, unaudited.estimate(other)["accuracy"].value]
        errors.append(np.abs(np.array([*estimates, accuracy(week, "verdict")]) - accuracy(week)))
    return np.mean(errors[-8:], axis=0)


def test_audits_correct_a_simulated_judge_that_has_become_careless():
    audited, unaudited, as_labels = np.mean([errors_with_a_careless_judge(seed) for seed in range(4)], axis=0)
    assert audited < unaudited / 2 < as_labels / 4


@pytest.mark.slow
def test_with_a_real_language_model():
    exec(WITH_A_REAL_JUDGE, names := {})
    week = names["week"]
    assert week.groupby("verdict")["label"].mean()[["no", "yes"]].diff().iloc[1] > 0.2
    _, estimate = run(names["reference"], week)
    assert estimate.lower < accuracy(week) < estimate.upper
