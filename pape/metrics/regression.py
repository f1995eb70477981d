"""Regression metrics: functions of the means of five per-row terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pape.base.arrays import Floats
from pape.metrics.definitions import Metric
from pape.metrics.rows import Rows

TERMS = ("bias", "mae", "mse", "mape", "msle")
"""Each is named for the metric that is its mean. All but the first, the error itself, are losses."""
ERROR, ABSOLUTE, SQUARED = range(3)
_STEP = 1e-5


def regression_terms(predictions: Floats, labels: Floats) -> Floats:
    """NaN where a term has no value."""
    errors = predictions - labels
    with np.errstate(all="ignore"):
        relative = np.where(labels != 0, np.abs(errors / labels), np.nan)
        in_logs = np.where(
            (labels >= 0) & (predictions > -1), np.log1p(predictions) - np.log1p(labels), np.nan
        )
    return np.array([errors, np.abs(errors), errors**2, relative, in_logs**2]).T


def loss_scales(expected: Floats) -> Floats:
    """A loss varies in proportion to its expected value, and the signed error to that of the absolute one."""
    return expected[:, [ABSOLUTE, *range(1, expected.shape[1])]]


@dataclass(frozen=True, kw_only=True)
class LossMetric(Metric):
    columns: tuple[int, ...]
    """The terms that it reads."""
    high: float = np.inf
    higher_is_better: bool | None = False


@dataclass(frozen=True, kw_only=True)
class MeanMetric(LossMetric):
    formula: Callable[..., Any]
    """Of the means of its columns, in their order."""

    def of(self, rows: Rows, terms: Floats, weights: Floats) -> float:
        value = self.formula(*(weights @ terms[:, self.columns] / weights.sum()))
        return float(value) if np.isfinite(value) else np.nan

    def gradient(self, rows: Rows, terms: Floats) -> Floats:
        used, slopes = terms[:, self.columns], np.zeros(terms.shape[1])
        means, sizes = used.mean(axis=0), np.abs(used).mean(axis=0)
        for column, step in zip(self.columns, np.diag(sizes * _STEP), strict=True):
            if step.sum() > 0:
                slopes[column] = (
                    (self.formula(*(means + step)) - self.formula(*(means - step))) / step.sum() / 2
                )
        return np.tile(np.nan_to_num(slopes) / len(rows), (len(rows), 1))


@dataclass(frozen=True, kw_only=True)
class Determination(LossMetric):
    """R². The label is the prediction less the error, so its variance follows from two terms."""

    def of(self, rows: Rows, terms: Floats, weights: Floats) -> float:
        mse, variance, _ = self._moments(rows, terms, weights / weights.sum())
        return 1 - mse / variance

    def gradient(self, rows: Rows, terms: Floats) -> Floats:
        mse, variance, deviations = self._moments(rows, terms, np.full(len(rows), 1 / len(rows)))
        slopes = np.zeros(terms.shape)
        slopes[:, ERROR], slopes[:, SQUARED] = -2 * deviations * mse, mse - variance
        return np.nan_to_num(slopes / variance / variance / len(rows))

    @staticmethod
    def _moments(rows: Rows, terms: Floats, shares: Floats) -> tuple[float, float, Floats]:
        errors, mse = terms[:, ERROR], float(shares @ terms[:, SQUARED])
        deviations = rows.scores - shares @ (rows.scores - errors)
        variance = float(shares @ (deviations * (deviations - 2 * errors))) + mse
        return mse, variance if variance > 1e-12 * mse else np.nan, deviations


def _of(term: str, name: str | None = None, formula: Callable[..., Any] = float, **traits: Any) -> MeanMetric:
    return MeanMetric(name=name or term, columns=(TERMS.index(term),), formula=formula, **traits)


_NEGATIVE = "a target is negative, or a prediction is -1 or less"
METRICS: list[Metric] = [
    _of("mae"),
    _of("mse", "rmse", np.sqrt),
    _of("mse"),
    _of("mape", undefined_when="a target is 0"),
    _of("msle", undefined_when=_NEGATIVE),
    _of("msle", "rmsle", np.sqrt, undefined_when=_NEGATIVE),
    Determination(
        name="r2",
        columns=(ERROR, SQUARED),
        low=-np.inf,
        high=1,
        higher_is_better=True,
        undefined_when="the targets are all equal",
    ),
    _of("bias", low=-np.inf, higher_is_better=None),
]
