"""Metrics, evaluated alike on labels, on probabilities and on weighted rows."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pape.base.arrays import Bools, Floats, Ints
from pape.errors import InputError
from pape.metrics import ranking
from pape.metrics.rows import Rows

DEFAULT_METRICS = ("accuracy", "f1", "roc_auc")


class Cells(NamedTuple):
    """A confusion matrix, or arrays of them."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    @classmethod
    def tally(cls, predictions: Bools, p: Floats, weights: Floats) -> "Cells":
        fn, tp = np.bincount(predictions, weights * p, minlength=2)
        tn, fp = np.bincount(predictions, weights * (1 - p), minlength=2)
        return cls(tp, fp, fn, tn)

    @classmethod
    def given(cls, predictions: Bools, tp: Any, fn: Any) -> "Cells":
        """TP and FN fix the other two, since the predictions are known."""
        flagged = predictions.sum()
        return cls(tp, flagged - tp, fn, len(predictions) - flagged - fn)


@dataclass(frozen=True, kw_only=True)
class _Named:
    name: str
    undefined_when: str = "its formula has no value on this confusion matrix"
    low: float = 0.0
    high: float = 1.0
    higher_is_better: bool = True


@dataclass(frozen=True, kw_only=True)
class CellMetric(_Named):
    """A function of the confusion matrix."""

    formula: Callable[..., Any]

    def of(self, cells: Cells) -> Floats:
        with np.errstate(all="ignore"):
            values = np.asarray(self.formula(**cells._asdict()), dtype=float)
        values = np.where(np.isfinite(values), np.clip(values, self.low, self.high), np.nan)
        return np.broadcast_to(values, np.broadcast(*cells).shape)


@dataclass(frozen=True, kw_only=True)
class RankMetric(_Named):
    """A function of how the raw scores order the labels."""

    formula: Callable[[Ints, Floats, Floats], float]
    gradient: Callable[[Ints, Floats], Floats]


Metric = CellMetric | RankMetric
MetricSpec = str | Metric | Callable[..., Any]
MetricSpecs = MetricSpec | Sequence[MetricSpec] | Mapping[str, MetricSpec]


def _accuracy(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return (tp + tn) / (tp + fp + fn + tn)


def _f1(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return 2 * tp / (2 * tp + fp + fn)


def _precision(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return tp / (tp + fp)


def _recall(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return tp / (tp + fn)


def _specificity(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return tn / (tn + fp)


def _balanced_accuracy(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return (tp / (tp + fn) + tn / (tn + fp)) / 2


def _mcc(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


def _cell(which: str, **cells: Floats) -> Floats:
    return cells[which]


def _payoff(worth: Cells, per_row: bool, **cells: Floats) -> Any:
    total = sum(getattr(worth, cell) * count for cell, count in cells.items())
    return total / sum(cells.values()) if per_row else total


_ONE_CLASS = "the rows are all of one class"
_CELL_NAMES = {"true_positive": "tp", "false_positive": "fp", "false_negative": "fn", "true_negative": "tn"}
_ALL: list[Metric] = [
    CellMetric(name="accuracy", formula=_accuracy),
    CellMetric(name="f1", formula=_f1, undefined_when="no row is positive or predicted positive"),
    CellMetric(name="precision", formula=_precision, undefined_when="no row is predicted positive"),
    CellMetric(name="recall", formula=_recall, undefined_when="no row is positive"),
    CellMetric(name="specificity", formula=_specificity, undefined_when="no row is negative"),
    CellMetric(name="balanced_accuracy", formula=_balanced_accuracy, undefined_when=_ONE_CLASS),
    CellMetric(
        name="mcc", formula=_mcc, low=-1, undefined_when="the labels or predictions are all of one class"
    ),
    RankMetric(
        name="roc_auc", formula=ranking.roc_auc, gradient=ranking.roc_auc_gradient, undefined_when=_ONE_CLASS
    ),
    RankMetric(
        name="average_precision",
        formula=ranking.average_precision,
        gradient=ranking.average_precision_gradient,
        undefined_when="no row is positive",
    ),
    *(
        CellMetric(
            name=name, formula=partial(_cell, cell), high=np.inf, higher_is_better=cell.startswith("t")
        )
        for name, cell in _CELL_NAMES.items()
    ),
]
_BUILT_IN = {metric.name: metric for metric in _ALL}
METRIC_NAMES = (*_BUILT_IN, "confusion_matrix")


def business_value(matrix: Any, *, per_row: bool = False) -> CellMetric:
    """The metric that adds up what each outcome is worth; costs are negative.

    `matrix` is laid out like scikit-learn's confusion matrix: `[[tn, fp], [fn, tp]]`.

    >>> float(business_value([[0, -1], [-5, 10]]).of(Cells(tp=3, fp=2, fn=1, tn=4)))
    23.0
    """
    try:
        (tn, fp), (fn, tp) = np.asarray_chkfinite(matrix, dtype=float).tolist()
        worth = Cells(float(tp), float(fp), float(fn), float(tn))
    except (TypeError, ValueError) as error:
        raise InputError("business_value needs four finite numbers, as [[tn, fp], [fn, tp]].") from error
    return CellMetric(
        name="business_value", formula=partial(_payoff, worth, per_row), low=-np.inf, high=np.inf
    )


def _on_arrays(function: Callable[..., Any], **cells: Floats) -> Any:
    def on_one(**one: float) -> float:
        try:
            return function(**one)
        except (ZeroDivisionError, ValueError):
            return np.nan

    try:
        values = function(**cells)
        if np.shape(values) == np.broadcast(*cells.values()).shape:
            return values
    except (TypeError, ValueError, ZeroDivisionError):
        pass  # It is written for single numbers, with `if`, `max` or `math`.
    return np.vectorize(on_one, otypes=[float])(**cells)


def _resolve(spec: Any) -> list[Metric]:
    if isinstance(spec, CellMetric | RankMetric):
        return [spec]
    if callable(spec):
        name = getattr(spec, "__name__", "custom").strip("<>")
        try:
            inspect.signature(spec).bind(**dict.fromkeys(Cells._fields))
        except TypeError as error:
            raise InputError(f"The metric {name!r} must take arguments named tp, fp, fn and tn.") from error
        return [CellMetric(name=name, formula=partial(_on_arrays, spec), low=-np.inf, high=np.inf)]
    if spec == "business_value":
        raise InputError(
            "business_value needs its matrix: pass pape.business_value([[tn, fp], [fn, tp]]), or --value-matrix."
        )
    if spec not in METRIC_NAMES:
        raise InputError(f"Unknown metric {spec!r}. Choose from: {', '.join(METRIC_NAMES)}.")
    return [_BUILT_IN[name] for name in (_CELL_NAMES if spec == "confusion_matrix" else [spec])]


def resolve_metrics(specs: MetricSpecs) -> list[Metric]:
    """Metrics from names and functions, or from a mapping that names them."""
    if isinstance(specs, Mapping):
        metrics = [replace(metric, name=name) for name, spec in specs.items() for metric in _resolve(spec)]
    elif isinstance(specs, Iterable) and not isinstance(specs, str):
        metrics = list(dict.fromkeys(metric for spec in specs for metric in _resolve(spec)))
    else:
        metrics = _resolve(specs)
    names = [metric.name for metric in metrics]
    if not names or len(set(names)) < len(names):
        raise InputError(f"metrics needs one or more distinct names, but has {names}. A dict can name them.")
    return metrics


def evaluate(
    metrics: Sequence[Metric], rows: Rows, p: Floats | Bools, weights: Floats | None = None
) -> dict[str, float]:
    """Each metric, with every row counting `p` as a positive and `1 - p` as a negative. NaN if undefined."""
    positive = np.asarray(p, dtype=float)
    weights = np.ones(len(p)) if weights is None else weights
    cells = Cells.tally(rows.predictions, positive, weights)
    return {
        metric.name: float(metric.of(cells))
        if isinstance(metric, CellMetric)
        else metric.formula(rows.ranks, positive, weights)
        for metric in metrics
    }


def realized(
    metrics: Sequence[Metric], labels: Bools, scores: Floats, predictions: Bools
) -> dict[str, float]:
    return evaluate(metrics, Rows.of(scores, predictions), labels)
