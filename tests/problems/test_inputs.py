"""Odd inputs give the clean result or a message."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from samples import draw, values
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

from pape import CBPE, PAPE, DoublyRobust, InputError, baselines

REFERENCE, CHUNK = draw(1000), draw(300, seed=1, shift=0.5)
X, Y, SCORES = REFERENCE
with_features = pytest.mark.parametrize("method", [PAPE, DoublyRobust])


def estimate(method=CBPE, X=X, y=Y, scores=SCORES, chunk=CHUNK.X, chunk_scores=CHUNK.scores, **settings):
    return method(**settings).fit(X, y, scores).estimate(chunk, chunk_scores)


def spelled(labels, negative, positive):
    return np.where(labels, positive, negative)


@pytest.mark.parametrize(
    "y",
    [
        Y == 1,
        Y * 1.0,
        2 * Y - 1,
        spelled(Y, "no", "Yes "),
        pd.Categorical(spelled(Y, "false", "true")),
        Y[:, None],
    ],
)
def test_usual_spellings_of_labels(y):
    assert values(estimate(y=y)) == values(estimate())


@pytest.mark.parametrize(("negative", "positive"), [(1, 2), (2, 1), ("stay", "churn"), (1, 0)])
def test_other_labels_need_the_positive_one_named(negative, positive):
    y = spelled(Y, negative, positive)
    assert values(estimate(y=y, positive_label=positive)) == values(estimate())
    if positive != 0:
        with pytest.raises(InputError, match="positive_label"):
            estimate(y=y)


def with_value(array, value):
    return np.array([value if row in (7, 9) else item for row, item in enumerate(array)], dtype=object)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": SCORES * 100}, "percentages"),
        ({"chunk_scores": CHUNK.scores * 8 - 4}, "logits"),
        ({"scores": with_value(SCORES, None)}, "2 of 1,000 .* row 7"),
        ({"chunk_scores": with_value(CHUNK.scores, np.inf)}, "2 of 300 .* row 7"),
        ({"scores": with_value(SCORES, "high")}, "not numbers"),
        ({"scores": np.column_stack([SCORES, SCORES])}, "sum to 1"),
        ({"y": with_value(Y, np.nan)}, "2 of 1,000 .* row 7"),
        ({"y": np.ones(1000)}, "two classes"),
        ({"y": Y[:-1]}, "999 rows"),
        ({"y": Y[:10], "scores": SCORES[:10]}, "too few rows"),
        ({"chunk_scores": []}, "empty"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"method": PAPE, "chunk": CHUNK.X.drop(columns="x1")}, "lacks .*x1"),
        ({"method": PAPE, "chunk": CHUNK.X.assign(x1="high")}, "'x1' holds a number"),
        ({"method": PAPE, "chunk": CHUNK.X[:5]}, "5 rows"),
        ({"method": baselines.ReverseTesting, "X": None}, "Pass the features"),
        ({"method": PAPE, "categorical": ["regoin"]}, "Did you mean .region"),
        ({"method": PAPE, "calibrator": KNeighborsRegressor()}, "cannot take weights"),
        ({"method": PAPE, "density_ratio": "forest"}, "kliep"),
    ],
)
def test_bad_input_gets_a_message(arguments, message):
    with pytest.raises(InputError, match=message):
        estimate(**arguments)


def test_both_columns_of_predict_proba():
    assert values(estimate(scores=np.column_stack([1 - SCORES, SCORES]))) == values(estimate())


def test_scores_of_the_negative_class_are_warned_of():
    assert estimate().warnings == []
    assert "negative class" in estimate(scores=1 - SCORES).warnings[0]


def test_predictions_are_used_as_given_in_any_usual_spelling():
    estimator = CBPE("confusion_matrix").fit(None, spelled(Y, "no", "yes"), SCORES, SCORES > 0.2)
    result = estimator.estimate(None, CHUNK.scores, spelled(CHUNK.scores > 0.2, "no", "yes"))
    flagged = result["true_positive"].value + result["false_positive"].value
    assert flagged == pytest.approx((CHUNK.scores > 0.2).sum())
    with pytest.raises(InputError, match="neither"):
        estimator.estimate(None, CHUNK.scores, spelled(CHUNK.scores > 0.2, "ham", "spam"))
    with pytest.raises(InputError, match="only for the reference"):
        estimator.estimate(None, CHUNK.scores)


def test_predictions_only_in_production():
    estimator = CBPE().fit(*REFERENCE)
    assert values(estimator.estimate(None, CHUNK.scores, CHUNK.scores > 0.5)) == values(estimate())
    with pytest.raises(InputError, match="only for production"):
        estimator.estimate(None, CHUNK.scores, CHUNK.scores > 0.2)


@pytest.mark.parametrize("method", [CBPE, PAPE, DoublyRobust])
def test_undefined_metrics_have_a_reason(method):
    result = estimate(
        method, chunk=CHUNK.X[:1], chunk_scores=[0.3], metrics=["precision", "roc_auc", "accuracy"]
    )
    assert np.isnan([result["precision"].value, result["roc_auc"].value]).all()
    assert "no row is predicted positive" in result["precision"].reason
    assert 0 <= result["accuracy"].lower <= result["accuracy"].value <= result["accuracy"].upper <= 1


def read_only(frame):
    array = frame.to_numpy(dtype=object)
    array.flags.writeable = False
    return array


ODD_NAMES = {"x0": "a[0]", "x1": "distance, km", "region": "größe"}
FORMS = {
    "index": (lambda X: X.set_axis(["same"] * len(X)), lambda X: X.set_axis(X.index[::-1])),
    "columns": (lambda X: X, lambda X: X[X.columns[::-1]].assign(extra=1)),
    "category and text": (lambda X: X.astype({"region": pd.CategoricalDtype(list("zdcba"))}), lambda X: X),
    "names": (lambda X: X.rename(columns=ODD_NAMES),) * 2,
    "arrays": (read_only, read_only),
    "polars and arrow": (polars.from_pandas, pyarrow.table),
    "nullable": (pd.DataFrame.convert_dtypes, pd.DataFrame.convert_dtypes),
}


@with_features
@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_a_table_give_the_same_result(method, form):
    reference, chunk = FORMS[form]
    assert values(estimate(method, X=reference(X), chunk=chunk(CHUNK.X))) == values(estimate(method))


@with_features
def test_levels_are_matched_by_value(method):
    def coded(frame, kind):
        return frame.assign(region=frame["region"].map(ord).astype(kind))

    result = estimate(method, X=coded(X, float), chunk=coded(CHUNK.X, str), categorical=["region"])
    assert result.diagnostics.outside_support == estimate(method).diagnostics.outside_support
    moved = estimate(method, chunk=CHUNK.X.replace({"region": {"a": "new"}}))
    assert 0 <= moved.diagnostics.outside_support - (CHUNK.X["region"] == "a").mean() < 0.06
    assert "'region'" in moved.warnings[0]


@with_features
def test_missing_constant_and_empty_features(method):
    def spoiled(frame):
        return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1).assign(
            constant=1.0, empty=np.nan
        )

    result = estimate(method, X=spoiled(X), chunk=spoiled(CHUNK.X))
    assert values(result) == pytest.approx(values(estimate(method)), abs=0.05)
    only_constant = estimate(method, X=np.ones((1000, 1)), chunk=np.ones((300, 1)))
    assert values(only_constant) == pytest.approx(values(estimate()), abs=0.03)


@with_features
@pytest.mark.parametrize(
    "ids", [np.arange(1300), np.arange(1300).astype(str), pd.date_range("2024-01-01", periods=1300, freq="h")]
)
def test_an_id_or_timestamp_is_named(method, ids):
    result = estimate(method, X=X.assign(key=ids[:1000]), chunk=CHUNK.X.assign(key=ids[1000:]))
    assert "'key' is unlike the reference in 100%" in result.warnings[0]


@pytest.mark.parametrize(
    "calibrator",
    ["isotonic", "logistic", GaussianNB(), IsotonicRegression(out_of_bounds="clip")],
)
def test_other_calibrators_give_nearby_estimates(calibrator):
    assert values(estimate(PAPE, calibrator=calibrator)) == pytest.approx(values(estimate(PAPE)), abs=0.04)


@pytest.mark.parametrize("method", [CBPE, PAPE, DoublyRobust])
def test_scikit_learn_conventions(method):
    with pytest.raises(NotFittedError):
        method().estimate(CHUNK.X, CHUNK.scores)
    assert clone(method(["f1"], confidence=0.9)).get_params()["confidence"] == 0.9


def test_cbpe_works_where_lightgbm_does_not():
    program = """
import sys; sys.modules["lightgbm"] = None
import numpy as np, pape
scores = np.linspace(0, 1, 100)
print(pape.CBPE().fit(None, scores > 0.5, scores).estimate(None, scores))
pape.PAPE().fit(scores[:, None], scores > 0.5, scores)
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "accuracy" in finished.stdout
    assert "brew install libomp" in finished.stderr


@pytest.mark.parametrize(("negative", "positive"), [("stay", "churn"), ("kept", "lost"), (10, 2), (2, 10)])
def test_both_columns_are_read_in_scikit_learns_order(negative, positive):
    y = spelled(Y, negative, positive)
    model = LogisticRegression().fit(X[["x0"]], y)
    before, after = (model.predict_proba(rows[["x0"]]) for rows in (X, CHUNK.X))
    column = list(model.classes_).index(positive)
    pairs = estimate(y=y, scores=before, chunk_scores=after, positive_label=positive)
    assert values(pairs) == values(estimate(scores=before[:, column], chunk_scores=after[:, column]))


@pytest.mark.parametrize("types", [("float64", "float32"), ("float32", "float64"), (bool, int), (int, bool)])
def test_a_feature_stored_as_another_type_is_the_same_feature(types):
    def table(rows, dtype):
        return rows.assign(step=((rows["x1"] > 0) * (0.1 if "float" in str(dtype) else 1)).astype(dtype))

    reference = table(X, types[0])
    same, other = (estimate(DoublyRobust, X=reference, chunk=table(CHUNK.X, dtype)) for dtype in types)
    assert values(other) == values(same)
    assert other.diagnostics == same.diagnostics


def test_a_sparse_matrix_gets_a_message():
    with pytest.raises(InputError, match="sparse"):
        estimate(PAPE, X=sparse.csr_matrix(X[["x0"]]))
