"""Turn users' scores, labels and predictions into checked arrays. Features are in `pape.tables.coding`."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pape.base.arrays import Bools, Floats
from pape.base.names import spelling
from pape.errors import InputError

MIN_REFERENCE_ROWS = 50
MIN_ROWS_PER_CLASS = 2

_POSITIVE_WORDS = frozenset({"1", "true", "t", "yes", "y"})
_NEGATIVE_WORDS = frozenset({"0", "-1", "false", "f", "no", "n"})


def _describe(values: Any, name: str) -> str:
    column = getattr(values, "name", None)
    return (
        f"{name} (column {column!r})" if isinstance(column, str) and column and column not in name else name
    )


def _column(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value a row, but has shape {array.shape}.")
    return array


def _refuse(bad: Bools, name: str, fault: str, remedy: str) -> None:
    if bad.any():
        raise InputError(
            f"{name}: {bad.sum():,} of {len(bad):,} values are {fault}, "
            f"the first at row {bad.argmax()} (counting from 0). {remedy}"
        )


def read_scores(values: Any, name: str = "scores", coding: "LabelCoding | None" = None) -> Floats:
    """Probabilities of the positive class, from one column or from both columns of `predict_proba`."""
    name = _describe(values, name)
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 2:
        first, second = (read_scores(column, name) for column in array.T)
        _refuse(
            np.abs(first + second - 1) > 1e-3,
            name,
            "pairs that do not sum to 1",
            "Pass the positive class's probability alone.",
        )
        return first if coding and coding.positive_sorts_first else second
    if array.ndim == 2 and array.shape[1] > 2:
        raise InputError(f"{name} has {array.shape[1]} columns, but only binary classifiers are supported.")
    array = _column(array, name)
    if len(array) == 0:
        raise InputError(f"{name} is empty. Pass at least one row.")
    if array.dtype.kind not in "fiub":
        numbers = np.asarray(pd.to_numeric(pd.Series(array, dtype=object), errors="coerce"), dtype=float)
        _refuse(np.isnan(numbers) & ~pd.isna(array), name, "not numbers", "Pass probabilities from 0 to 1.")
        array = numbers
    scores = array.astype(float)
    _refuse(~np.isfinite(scores), name, "missing or infinite", "Score those rows or remove them.")
    looks_like_percent = scores.min() >= 0 and scores.max() <= 100
    _refuse(
        (scores < 0) | (scores > 1),
        name,
        "outside [0, 1]",
        "Scores must be probabilities: "
        + ("divide percentages by 100." if looks_like_percent else "apply the logistic function to logits."),
    )
    return scores


def _classes(values: Any, name: str) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(_column(values, name))
    words = [spelling(value).strip().casefold() for value in distinct]
    blank = np.array([word == "" for word in words] + [True])  # missing values have code -1
    _refuse(blank[codes], name, "missing", "Fill them in or remove those rows.")
    return codes, words


@dataclass(frozen=True)
class LabelCoding:
    """How the two classes are spelled."""

    negative: str
    positive: str

    @classmethod
    def learn(cls, labels: Any, positive_label: Any = None, name: str = "y") -> "LabelCoding":
        name = _describe(labels, name)
        found = sorted(set(_classes(labels, name)[1]))
        if len(found) != 2:
            raise InputError(
                f"{name} must hold exactly two classes, but holds {len(found)}: {found[:6]}. "
                "Use a reference with both outcomes of a binary label."
            )
        if positive_label is not None:
            positive = spelling(positive_label).strip().casefold()
            if positive not in found:
                raise InputError(
                    f"The positive label {positive_label!r} is not in {name}, which holds {found}."
                )
        elif _POSITIVE_WORDS.intersection(found) and _NEGATIVE_WORDS.intersection(found):
            (positive,) = _POSITIVE_WORDS.intersection(found)
        else:
            raise InputError(
                f"{name} holds {found}. Name the class that the scores are the probability of, "
                "with positive_label= or --positive-label."
            )
        return cls(found[1 - found.index(positive)], positive)

    @property
    def positive_sorts_first(self) -> bool:
        """scikit-learn orders the columns of `predict_proba` by class."""
        try:
            return float(self.positive) < float(self.negative)
        except ValueError:
            return self.positive < self.negative

    def encode(self, values: Any, name: str) -> Bools:
        name = _describe(values, name)
        codes, words = _classes(values, name)
        positives, negatives = {self.positive}, {self.negative}
        if self.positive in _POSITIVE_WORDS and self.negative in _NEGATIVE_WORDS:
            positives |= _POSITIVE_WORDS
            # -1 beside 0 is a third class, such as "unknown", and not another spelling.
            negatives |= _NEGATIVE_WORDS - ({"-1"} if "0" in {*words, self.negative} else set())
        unknown = np.array([word not in positives | negatives for word in words], dtype=bool)
        _refuse(
            unknown[codes],
            name,
            f"neither {self.negative!r} nor {self.positive!r}",
            "Spell them as the labels.",
        )
        return np.array([word in positives for word in words], dtype=bool)[codes]


ZERO_ONE = LabelCoding("0", "1")


def read_predictions(values: Any, scores: Floats, coding: LabelCoding = ZERO_ONE) -> Bools:
    """The model's own predictions, or `score > 0.5` where there are none."""
    if values is None:
        return scores > 0.5
    predictions = coding.encode(values, "predictions")
    require_length(predictions, "predictions", len(scores))
    return predictions


def read_weights(values: Any, n_reference: int) -> Floats:
    weights = _column(values, "weights").astype(float)
    if (
        len(weights) != n_reference
        or not np.isfinite(weights).all()
        or weights.min() < 0
        or not weights.any()
    ):
        raise InputError(
            f"weights must hold a finite, non-negative number for each of the {n_reference:,} reference rows, "
            "and not all 0."
        )
    return weights


def require_length(values: np.ndarray, name: str, n_scores: int) -> None:
    if len(values) != n_scores:
        raise InputError(f"{name} has {len(values):,} rows but scores has {n_scores:,}. Pass the same rows.")


def require_usable_reference(labels: Bools) -> None:
    rarer = min(labels.sum(), (~labels).sum())
    if len(labels) < MIN_REFERENCE_ROWS or rarer < MIN_ROWS_PER_CLASS:
        raise InputError(
            f"The reference has too few rows: {len(labels)}, with {rarer} in the rarer class. "
            f"Use at least {MIN_REFERENCE_ROWS}, with {MIN_ROWS_PER_CLASS} of each class; thousands are better."
        )


def require_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, but is {confidence!r}.")
