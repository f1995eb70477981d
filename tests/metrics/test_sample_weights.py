"""Weighted realized values against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from pape.problems.detection import coded_problem

macro = {"average": "macro"}
OF_PREDICTIONS = {
    "binary": {
        "accuracy": sk.accuracy_score,
        "f1": sk.f1_score,
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "specificity": partial(sk.recall_score, pos_label=0),
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
        "false_positive": lambda *given, **weights: sk.confusion_matrix(*given, **weights)[0, 1],
        "predicted_positive_rate": lambda y, predicted, sample_weight: np.average(
            predicted, weights=sample_weight
        ),
    },
    "multiclass": {
        "accuracy": sk.accuracy_score,
        "f1": partial(sk.f1_score, **macro),
        "f1_weighted": partial(sk.f1_score, average="weighted"),
        "precision": partial(sk.precision_score, **macro),
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
    },
    "regression": {
        "mae": sk.mean_absolute_error,
        "rmse": sk.root_mean_squared_error,
        "mape": sk.mean_absolute_percentage_error,
        "msle": sk.mean_squared_log_error,
        "r2": sk.r2_score,
        "pinball_0.9": partial(sk.mean_pinball_loss, alpha=0.9),
    },
}
OF_SCORES = {
    "binary": {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
    },
    "multiclass": {"roc_auc": partial(sk.roc_auc_score, multi_class="ovr"), "log_loss": sk.log_loss},
    "regression": {},
}


@pytest.mark.parametrize("name", OF_PREDICTIONS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_realized_values_equal_scikit_learns(name, seed):
    problem = coded_problem(name, 3)
    rng = np.random.default_rng(seed)
    y, scores = {
        "binary": (rng.integers(2, size=150), rng.uniform(0.1, 0.9, 150).round(1)),
        "multiclass": (rng.integers(3, size=150), rng.dirichlet(np.ones(3), 150)),
        "regression": rng.lognormal(size=(2, 150)),
    }[name]
    weights = rng.lognormal(3, 1, 150) * (rng.random(150) < 0.9)
    predictions = problem.read_predictions(None, scores)
    expected = {
        metric: function(y, outputs, sample_weight=weights)
        for functions, outputs in [(OF_PREDICTIONS[name], predictions * 1), (OF_SCORES[name], scores)]
        for metric, function in functions.items()
    }
    rows = problem.rows(scores, predictions, None, weights)
    assert problem.realized(problem.metrics(list(expected)), rows, y) == pytest.approx(expected)
