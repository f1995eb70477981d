"""The two calls that every method has, with all input checks behind them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pape.base.arrays import Bools, Floats
from pape.errors import InputError
from pape.estimators.needs import Needs
from pape.estimators.result import Estimate, Result
from pape.metrics.definitions import DEFAULT_METRICS, Metric, MetricSpecs, evaluate, resolve_metrics
from pape.metrics.ranking import roc_auc
from pape.metrics.rows import Reference, Rows
from pape.problems import inputs
from pape.shift.diagnostics import Shift, ShiftDetector
from pape.shift.score_check import ScoreCheck
from pape.shift.support import extreme_values
from pape.tables.coding import FeatureCoding
from pape.uncertainty.intervals import Outlook

_INVERTED_AUC = 0.45
_FEW_LABELS = 30


@dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):
    """Subclasses give `_fit` and `_estimate`, which see only checked arrays."""

    metrics: MetricSpecs = DEFAULT_METRICS
    _: KW_ONLY
    categorical: Sequence[str | int] | None = None
    positive_label: Any = None
    confidence: float | None = 0.95
    diagnostics: bool = True
    random_state: int | None = 0

    needs: ClassVar[Needs] = Needs()

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return True

    def fit(self, X: Any, y: Any, scores: Any, predictions: Any = None) -> Self:
        """Learn from the labelled reference. Rows are matched by position, never by index."""
        self.__dict__.pop("reference_", None)  # A fit that fails must not leave the last one usable.
        self.metrics_ = resolve_metrics(self.metrics)
        if unsupported := [metric.name for metric in self.metrics_ if not self.supports(metric)]:
            raise InputError(
                f"{type(self).__name__} cannot estimate {unsupported}. Take them out of metrics."
            )
        if self.confidence is not None:
            inputs.require_confidence(self.confidence)
        self.labels_ = inputs.LabelCoding.learn(y, self.positive_label)
        self.features_ = FeatureCoding.learn(X, self.categorical) if self.needs.features else None
        rows, labels = self._read(X, scores, predictions), self.labels_.encode(y, "y")
        inputs.require_length(labels, "y", len(rows))
        inputs.require_usable_reference(labels)
        reference = Reference(rows.scores, rows.predictions, rows.features, labels)

        self._seed = int(np.random.default_rng(self.random_state).integers(2**31))
        self._had_predictions = predictions is not None
        self._reference_warnings = reference_warnings(reference, labels)
        self._score_check = ScoreCheck(reference)
        self._detector = ShiftDetector(reference.features, self.features_) if self.features_ else None
        self._fit(reference)
        self.reference_ = reference
        return self

    def estimate(self, X: Any, scores: Any, predictions: Any = None) -> Result:
        """Estimate the metrics on one chunk of unlabelled rows."""
        return self._estimate(self._read_chunk(X, scores, predictions))

    def _fit(self, reference: Reference) -> None:
        """Do whatever depends on the reference alone."""

    def _estimate(self, chunk: Rows) -> Result:
        raise NotImplementedError

    @property
    def _is_categorical(self) -> Bools:
        return self.features_.categorical if self.features_ else np.zeros(0, dtype=bool)

    def _require_fitted(self) -> None:
        if not hasattr(self, "reference_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit on the reference first."
            )

    def _read(self, X: Any, scores: Any, predictions: Any) -> Rows:
        scores = inputs.read_scores(scores, coding=self.labels_)
        predictions = inputs.read_predictions(predictions, scores, self.labels_)
        if self.features_ is None:
            return Rows.of(scores, predictions)
        features = self.features_.encode(X)
        inputs.require_length(features, "X", len(scores))
        return Rows(scores, predictions, features)

    def _read_chunk(self, X: Any, scores: Any, predictions: Any) -> Rows:
        self._require_fitted()
        chunk = self._read(X, scores, predictions)
        if self._had_predictions != (predictions is not None):
            given, where = (
                (self.reference_, "the reference") if self._had_predictions else (chunk, "production")
            )
            if np.any((given.predictions != (given.scores > 0.5)) & (given.scores != 0.5)):
                raise InputError(
                    f"predictions were given only for {where}, and differ from score > 0.5. "
                    "Pass the model's predictions for both the reference and production."
                )
        return chunk

    def _shift(self, chunk: Rows) -> Shift | None:
        return self._detector.examine(chunk.features) if self._detector and self.diagnostics else None

    def _result(self, values: Mapping[str, float | Estimate], shift: Shift | None = None) -> Result:
        estimates = {}
        warnings = [*self._reference_warnings, *(shift.warnings if shift else [])]
        for metric in self.metrics_:
            estimate = values[metric.name]
            if not isinstance(estimate, Estimate):
                estimate = Estimate(float(np.clip(estimate, metric.low, metric.high)))
            if math.isnan(estimate.value):
                estimate = Estimate(math.nan, reason=f"{metric.name} is undefined: {metric.undefined_when}.")
                warnings.append(str(estimate.reason))
            estimates[metric.name] = estimate
        return Result(estimates, warnings, shift.diagnostics if shift and self.diagnostics else None)

    def _result_from(self, outlook: Outlook, shift: Shift | None = None) -> Result:
        """The result when each label is a coin with the outlook's probability."""
        values = evaluate(self.metrics_, outlook.chunk, outlook.p)
        estimates = {m.name: self._with_interval(m, values[m.name], outlook) for m in self.metrics_}
        if shift and self.diagnostics:
            extremes = extreme_values(self.metrics_, outlook.chunk, outlook.p, shift.outside)
            for name, (worst, best) in extremes.items():
                estimates[name] = replace(estimates[name], worst_case=worst, best_case=best)
        result = self._result(estimates, shift)
        if self.diagnostics:
            result.warnings.extend(self._score_check.warnings(outlook.chunk.scores, shift))
        return result

    def _with_interval(self, metric: Metric, value: float, outlook: Outlook) -> Estimate:
        if self.confidence is None or math.isnan(value) or not (spread := outlook.spread(metric, value)):
            return Estimate(value)
        tail = (1 - self.confidence) / 2
        lower, upper = spread.quantile(tail), spread.quantile(1 - tail)
        return Estimate(value, min(lower, value), max(upper, value), _spread=spread)

    def _on_reference(self, n_rows: int, weights: Floats | None = None) -> dict[str, float]:
        """The reference's metrics, with counts scaled to a chunk of `n_rows`."""
        weights = np.ones(len(self.reference_)) if weights is None else weights
        return evaluate(
            self.metrics_, self.reference_, self.reference_.labels, weights * n_rows / weights.sum()
        )


def reference_warnings(reference: Rows, labels: Bools) -> list[str]:
    warnings = []
    area = roc_auc(reference.ranks, labels.astype(float), np.ones(len(reference)))
    if area < _INVERTED_AUC:
        warnings.append(
            f"The reference AUROC is {area:.2f}, below chance: the scores may be for the negative class. "
            "Pass 1 - score, or name the other positive label."
        )
    rarer = min(labels.sum(), (~labels).sum())
    if rarer < _FEW_LABELS:
        warnings.append(
            f"The reference has only {rarer} rows of its rarer class, too few to trust an estimate."
        )
    return warnings
