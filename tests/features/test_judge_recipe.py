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


def test_audits_correct_a_simulated_judge_that_has_become_careless():
    rng = np.random.default_rng(0)
    weeks = [simulated(1_000, rng, judge_errors=0.35) for _ in range(12)]
    tracker, first = run(simulated(3_000, rng), weeks[0])
    for week in weeks[1:]:
        number = tracker.add(week[["verdict"]], week["score"])
        audit = tracker.choose(number, budget=25)
        tracker.label(number, audit, week["label"].iloc[audit])
    last = tracker.estimate(number)["accuracy"]
    assert last.lower < accuracy(week) < last.upper
    assert abs(last.value - accuracy(week)) < abs(first.value - accuracy(weeks[0])) / 2
    assert abs(last.value - accuracy(week)) < abs(accuracy(week, "verdict") - accuracy(week)) / 4


@pytest.mark.slow
def test_with_a_real_language_model():
    exec(WITH_A_REAL_JUDGE, names := {})
    week = names["week"]
    assert week.groupby("verdict")["label"].mean()[["no", "yes"]].diff().iloc[1] > 0.2
    _, estimate = run(names["reference"], week)
    assert estimate.lower < accuracy(week) < estimate.upper
