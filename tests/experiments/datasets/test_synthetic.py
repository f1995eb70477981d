import numpy as np
import pytest

from pape.experiments.datasets.dataset import REFERENCE, from_columns
from pape.experiments.datasets.synthetic import CONDITIONS, Synthetic
from pape.experiments.settings import Draws


def build(problem, condition):
    return Synthetic(problem, condition, Draws(2018, [1.0], 1, 1, 60_000), [60_000], 0, 0).build()


@pytest.mark.parametrize("problem", CONDITIONS)
@pytest.mark.parametrize(("condition", "holds"), [("miscalibrated model", True), ("concept shift", False)])
def test_the_true_weights_explain_the_change_unless_the_concept_shifts(problem, condition, holds):
    data = build(problem, condition)
    scores = from_columns("score_formula", data.outcomes)
    rows = data.problem.rows(scores, data.problem.read_predictions(None, scores))
    metric = data.problem.metrics()[:1]

    def value(index, weights=None):
        return data.problem.realized(metric, rows.take(index), data.labels[index], weights)[metric[0].name]

    chunk = data.chunks.iloc[0]
    reweighted = value(data.rows_of(REFERENCE), chunk["true_weights"])
    assert (reweighted == pytest.approx(value(chunk["rows"]), rel=0.02)) == holds


def test_multiclass_labels_follow_their_true_probabilities():
    data = build("multiclass", "no shift")
    p = from_columns("true_probability", data.outcomes)
    assert (data.labels == p.argmax(axis=1)).mean() == pytest.approx(p.max(axis=1).mean(), abs=0.005)
    assert np.bincount(data.labels) / len(p) == pytest.approx(p.mean(axis=0), abs=0.005)
