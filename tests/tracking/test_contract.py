import numpy as np
import pytest

from pape import check_method
from pape.baselines import ImportanceWeighting


class Fixed:
    def __init__(self, answer):
        self.answer = answer

    def fit(self, X, y, scores):
        pass

    def estimate(self, X, scores):
        return self.answer


def test_a_mistyped_metric_is_pointed_out_and_a_tuple_is_an_interval():
    with pytest.warns(UserWarning, match="auroc"):
        check_method(Fixed({"accuracy": (0.8, 0.7, 0.9), "auroc": 0.8}))
    with pytest.raises(AssertionError, match="outside its own interval"):
        check_method(Fixed({"accuracy": (0.8, 0.85, 0.9)}))


def test_each_problem_that_a_method_covers_is_checked():
    class Everywhere(Fixed):
        def __init__(self, problem="binary"):
            self.answer = {"mae": -1.0} if problem == "regression" else {"accuracy": 0.5}

    check_method(Everywhere, "multiclass")
    with pytest.raises(AssertionError, match="mae is -1"):
        check_method(Everywhere)


def test_a_method_s_own_density_ratio_is_run():
    class Unseeded:
        def fit(self, X, y):
            pass

        def predict_proba(self, X):
            return np.random.default_rng().dirichlet([1, 1], len(X))

    with pytest.raises(AssertionError, match="density ratio"):
        check_method(ImportanceWeighting(density_ratio=Unseeded()))


class Pooling:
    def fit(self, X, y, scores, model):
        assert model.predict_proba(X)[:, 1] == pytest.approx(scores)
        self.labels = [y.mean()]

    def add(self, X, scores):
        pass

    def label(self, chunk, rows, y):
        self.labels.extend(y)

    def estimate(self, chunk):
        return {"accuracy": np.mean(self.labels)}


def test_declared_state_passes_unless_copies_share_it():
    class Sharing(Pooling):
        def fresh(self):
            return self

    check_method(Pooling)
    with pytest.raises(AssertionError, match="share state"):
        check_method(Sharing)
