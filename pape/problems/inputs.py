"""Checks that every problem's columns share. Features are read in `pape.features.coding`."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from pape.base.arrays import Bools, Floats, Ints
from pape.base.names import as_text
from pape.errors import InputError, RowsError
from pape.metrics import logits_of, with_logits

AVERAGE_AN_ENSEMBLE = "Average an ensemble's scores over its members, so that each row has one list."
_ROUNDING = 1e-5  # a few steps of single precision
_LARGEST_WEIGHT = 1e30  # MCC multiplies four sums of them.
_MANY_ROWS = 50  # Set by hand. So many logits of a useful model do not all lie in [0, 1].


def with_column_name(values: Any, name: str) -> str:
    title = getattr(values, "name", None)
    return f"{name} (column {title!r})" if isinstance(title, str) and title and title not in name else name


def as_column(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        is_one_hot = array.ndim == 2 and array.dtype.kind in "biuf" and np.isin(array, (0, 1)).all()
        advice = " For one-hot labels, pass their argmax(axis=1)." if is_one_hot else ""
        raise InputError(f"{name} must hold one value a row, but has shape {array.shape}.{advice}")
    return array


def score_width(scores: Any, name: str = "scores") -> int:
    """How many scores a row has."""
    shape = np.shape(scores)
    if len(shape) > 2:
        raise InputError(f"{name} has shape {shape}, which is an axis too many. {AVERAGE_AN_ENSEMBLE}")
    return shape[1] if len(shape) == 2 else 1


def column_names(values: Any) -> list[str] | None:
    """Those of a pandas or polars frame, or an Arrow table."""
    names = getattr(values, "column_names", getattr(values, "columns", None))
    return None if names is None or isinstance(names, pd.RangeIndex) else [as_text(name) for name in names]


def refuse(bad: Bools, name: str, fault: str, remedy: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        message = f"{name}: {bad.sum():,} of {len(bad):,} values are {fault}, the first at row {row} (counting from 0)."
        raise RowsError(f"{message} {remedy}", row, fault, remedy)


def read_numbers(values: Any, name: str, wanted: str = "numbers", finite: bool = True) -> Floats:
    array = as_column(values, name)
    if array.dtype.kind not in "fiub":
        numbers = np.asarray(pd.to_numeric(pd.Series(array, dtype=object), errors="coerce"), dtype=float)
        refuse(np.isnan(numbers) & ~pd.isna(array), name, "not numbers", f"Pass {wanted}.")
        array = numbers
    numbers = array.astype(float)
    bad, fault = (~np.isfinite(numbers), "missing or infinite") if finite else (np.isnan(numbers), "missing")
    refuse(bad, name, fault, "Fill them in or remove those rows.")
    return numbers


def read_probabilities(values: Any, name: str, logits: bool = False) -> Floats:
    """A matrix with a column for each class, or with one alone. It keeps any logits, for `logits_of`."""
    array = np.asarray(values)
    columns = array.T if score_width(array, name) > 1 else [array]
    wanted = "logits" if logits else "probabilities from 0 to 1"
    scores = np.array([read_numbers(column, name, wanted, finite=not logits) for column in columns]).T
    require_rows(scores, name)
    if logits:
        return _from_logits(scores, name)
    if (outside := (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)).any():
        remedy = f"Scores must be probabilities: {_conversion(scores)}"
        refuse(outside.sum(axis=1) > 0, name, "outside [0, 1]", remedy)
    carried = logits_of(values)
    return with_logits(scores.clip(0, 1), None if carried is None else carried.reshape(scores.shape))


def _from_logits(logits: Floats, name: str) -> Floats:
    has_classes = logits.shape[1] > 1
    in_range = logits.min() >= 0 and logits.max() <= 1
    if in_range and (
        np.allclose(logits.sum(axis=1), 1, atol=0.02) if has_classes else len(logits) >= _MANY_ROWS
    ):
        raise InputError(
            f"{name} is said to hold logits, but looks like probabilities: every value lies in [0, 1]. Give logits in "
            "every table, or give probabilities and leave out logits=True (--logits)."
        )
    if not has_classes:
        return with_logits(scipy.special.expit(logits), logits)
    is_certain = np.isposinf(logits)
    is_undefined = np.isneginf(logits).all(axis=1) | (is_certain.sum(axis=1) > 1)
    fault = "rows whose logits are all -inf, or inf for several classes"
    refuse(is_undefined, name, fault, "They imply no probabilities. Correct or remove those rows.")
    certain_rows = is_certain.any(axis=1)
    logits[certain_rows] = np.where(is_certain[certain_rows], 0, -np.inf)
    with np.errstate(over="ignore"):
        return with_logits(scipy.special.softmax(logits, axis=1), logits)


def _conversion(scores: Floats) -> str:
    """What would turn these scores into probabilities."""
    low, high = scores.min(), scores.max()
    has_classes = scores.shape[1] > 1
    total = np.median(scores.sum(axis=1))
    if low >= -0.05 and high <= 1.05 and (0.9 < total < 1.1 or not has_classes):
        return "clip them, if the model only just overshoots."
    if low >= 0 and high <= 100 and (90 < total < 110 or not has_classes):
        return "divide percentages by 100."
    if has_classes:
        return "for logits or log-probabilities, set logits=True (--logits), or apply softmax to each row."
    return "for logits, set logits=True (--logits) or apply the logistic function; apply exp to log-probabilities."


def factorize_labels(values: Any, name: str) -> tuple[Ints, list[str]]:
    """Each row's index among the distinct values, and how those are spelled."""
    try:
        codes, distinct = pd.factorize(as_column(values, name))
    except TypeError:
        advice = "For one-hot labels, pass np.stack(labels).argmax(axis=1)."
        raise InputError(f"{name} must hold one value a row, but holds lists or records. {advice}") from None
    texts = [as_text(value).strip() for value in distinct]
    blank = np.array([text == "" for text in texts] + [True])  # missing values have code -1
    refuse(blank[codes], name, "missing", "Fill them in or remove those rows.")
    return codes, texts


def check_weights(weights: Floats, name: str) -> Floats:
    remedy = "Give each row a weight from 0 up."
    refuse(np.isnan(weights), name, "missing", remedy)
    refuse(weights < 0, name, "negative", remedy)
    refuse(weights > _LARGEST_WEIGHT, name, f"beyond {_LARGEST_WEIGHT:g}", "Use a larger unit.")
    return weights


def read_weights(values: Any, count: int, name: str = "weights", of: str = "the reference") -> Floats:
    name = with_column_name(values, name)
    weights = check_weights(read_numbers(values, name), name)
    require_length(weights, name, count, of)
    if not weights.any():
        raise InputError(f"{name} is 0 in every row, so no metric has a value. Give some rows a weight.")
    return weights


def read_sample_weight(values: Any, count: int) -> Floats | None:
    return None if values is None else read_weights(values, count, "sample_weight", "scores")


def require_rows(values: np.ndarray, name: str) -> None:
    if len(values) == 0:
        raise InputError(f"{name} is empty. Pass at least one row.")


def require_length(values: np.ndarray, name: str, count: int, of: str = "scores") -> None:
    if len(values) != count:
        raise InputError(f"{name} has {len(values):,} rows but {of} has {count:,}. Pass the same rows.")


def require_share(value: Any, name: str, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as {example}, but is {value!r}.")


def require_confidence(confidence: Any) -> None:
    require_share(confidence, "confidence", 0.95)
