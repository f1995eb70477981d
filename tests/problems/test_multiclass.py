"""Odd multiclass inputs give the clean result, a warning or a message."""

import numpy as np
import pandas as pd
import pytest
from samples import draw, realized, values

from pape import CBPE, DoublyRobust, InputError

NAMES = np.array(["Zebra", "cat", "dog", "fox"])
X, CODES, SCORES = draw(2000, problem="multiclass")
CHUNK, Y = draw(500, 1, "multiclass", shift=0.5), NAMES[CODES]
ORDER = [2, 0, 3, 1]


def estimate(y=Y, form=np.asarray, chunk_form=None, method=CBPE, **settings):
    fitted = method(**settings).fit(X, y, form(SCORES))
    return fitted.estimate(CHUNK.X, (chunk_form or form)(CHUNK.scores))


def codes(result):
    return {warning.code for warning in result.warnings}


def named(scores):
    return pd.DataFrame(scores, columns=[f"p_{name}" for name in NAMES])


@pytest.mark.parametrize(
    "arguments",
    [
        {"y": CODES},
        {"y": CODES * 5.0 + 2},
        {"y": pd.Categorical(Y, categories=NAMES[ORDER])},
        {"form": lambda scores: named(scores).iloc[:, ORDER]},
        {"form": named, "chunk_form": lambda scores: named(scores).iloc[:, ORDER]},
        {"form": lambda scores: scores[:, ORDER], "classes": NAMES[ORDER]},
    ],
)
def test_any_spelling_and_stated_order_gives_the_same_result(arguments):
    result = estimate(**arguments)
    assert values(result) == pytest.approx(values(estimate()))
    assert result.warnings == []


def test_unnamed_columns_in_the_wrong_order_are_warned_of():
    assert "score_columns_misordered" in codes(estimate(form=lambda scores: scores[:, ORDER]))


def test_scores_may_be_rounded_but_must_add_up():
    assert values(estimate(form=lambda scores: scores.round(2))) == pytest.approx(
        values(estimate()), abs=0.01
    )
    with pytest.raises(InputError, match="do not sum to 1"):
        estimate(chunk_form=lambda scores: scores / 2)


@pytest.mark.parametrize("method", [CBPE, DoublyRobust])
def test_a_label_without_a_score_column_is_an_error_of_the_model(method):
    result = estimate(np.where(np.arange(len(Y)) % 5, Y, "owl"), named, method=method)
    assert "class_without_scores" in codes(result)
    assert result["accuracy"].value == pytest.approx(0.8 * estimate()["accuracy"].value, abs=0.025)


@pytest.mark.parametrize("method", [CBPE, DoublyRobust])
def test_a_class_without_reference_rows_gets_an_estimate_and_a_note(method):
    result = estimate(np.where(Y == "fox", "cat", Y), named, method=method)
    assert np.isfinite(list(values(result).values())).all()
    assert any("'fox'" in warning and "macro" in warning for warning in result.warnings)


@pytest.mark.parametrize("y", [CODES, np.linspace(0, 9, len(Y))])
def test_one_score_for_many_labels_names_the_setting(y):
    with pytest.raises(InputError, match="problem='regression'"):
        CBPE().fit(None, y, SCORES[:, 0])


def test_a_hundred_classes_work_and_far_more_are_refused():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.full(100, 0.02), 6000)
    y = (scores.cumsum(axis=1) < rng.random((6000, 1))).sum(axis=1)
    features = rng.normal(size=(6000, 2))
    result = (
        DoublyRobust().fit(features[:4000], y[:4000], scores[:4000]).estimate(features[4000:], scores[4000:])
    )
    assert values(result) == pytest.approx(
        realized(None, y[4000:], scores[4000:], problem="multiclass"), abs=0.03
    )
    with pytest.raises(InputError, match="the limit is 200"):
        CBPE().fit(None, np.arange(500), np.eye(500))
