"""What every method shares: its settings, the input checks, and the making of a result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pape.base.arrays import Bools, Floats
from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.estimators.needs import Needs
from pape.estimators.result import CANNOT_TELL, Estimate, Result
from pape.metrics.definitions import Metric, MetricSpecs, evaluate
from pape.metrics.rows import Reference, Rows
from pape.problems import inputs
from pape.problems.detection import detect_problem
from pape.shift.diagnostics import Shift, ShiftDetector
from pape.shift.relevance import leak_notices
from pape.shift.score_check import ScoreCheck
from pape.tables.coding import FeatureCoding
from pape.uncertainty.forecast import Forecast

_UNDEFINED = NoticeKind("metric_undefined", "{metric} is undefined: {reason}.")
# Doubt is measured against the label noise of at most this many rows, or no large chunk could ever be judged.
_YARDSTICK_ROWS = 1_000


@dataclass(eq=False, repr=False)
class Method(BaseEstimator):
    """Subclasses give `_fit`, which sees only checked arrays."""

    metrics: MetricSpecs | None = None
    _: KW_ONLY
    problem: str | None = None
    classes: Sequence[Any] | None = None
    threshold: float | None = None
    categorical: Sequence[str | int] | None = None
    positive_label: Any = None
    confidence: float | None = 0.95
    diagnostics: bool = True
    random_state: int | None = 0

    needs: ClassVar[Needs] = Needs()
    _most_doubt: ClassVar[float] = 4.0
    """Beyond this `_doubt`, a result says that it cannot tell."""

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return True

    def fit(self, X: Any, y: Any, scores: Any, predictions: Any = None) -> Self:
        """Learn from the labelled reference. Rows are matched by position, never by index."""
        self.__dict__.pop("reference_", None)  # A fit that fails must not leave the last one usable.
        problem = detect_problem(y, scores, self.problem, self.classes, self.positive_label, self.threshold)
        self.problem_, self.metrics_, name = problem, [], type(self).__name__
        if problem.name not in self.needs.problems:
            raise InputError(
                f"{name} covers {' and '.join(self.needs.problems)} problems, not {problem.name} ones."
            )
        self.metrics_ = problem.metrics(self.metrics)
        if unsupported := [metric.name for metric in self.metrics_ if not self.supports(metric)]:
            raise InputError(f"{name} cannot estimate {unsupported}. Take them out of metrics.")
        if self.confidence is not None:
            inputs.require_confidence(self.confidence)
        self.features_ = FeatureCoding.learn(X, self.categorical) if self.needs.features else None
        rows, labels = self._read(X, scores, predictions), problem.read_labels(y)
        inputs.require_length(labels, "y", len(rows))
        problem.require_usable(labels)
        reference = Reference(rows.scores, rows.predictions, rows.features, labels)

        self._seed = int(np.random.default_rng(self.random_state).integers(2**31))
        self._had_predictions, self._terms = predictions is not None, problem.terms(rows, labels)
        self.notices_ = problem.reference_notices(reference, labels)
        self._score_check = ScoreCheck(reference)
        self._detector = ShiftDetector(reference.features, self.features_) if self.features_ else None
        if self.features_ and self.diagnostics:
            targets = self._terms if problem.classes else labels[:, None]
            scored = rows.scores.reshape(len(rows), -1)
            self.notices_ += leak_notices(
                rows.features, self._is_categorical, self.features_.names, targets, scored
            )
        self._fit(reference)
        self.reference_ = reference
        return self

    def _fit(self, reference: Reference) -> None:
        """Do whatever depends on the reference alone."""

    @property
    def _is_categorical(self) -> Bools:
        return self.features_.categorical if self.features_ else np.zeros(0, dtype=bool)

    def _require_fitted(self) -> None:
        if not hasattr(self, "reference_"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit on the reference first."
            )

    def _read(self, X: Any, scores: Any, predictions: Any) -> Rows:
        scores = self.problem_.read_scores(scores)
        predictions = self.problem_.read_predictions(predictions, scores)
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
            if self.problem_.departs_from_scores(given):
                raise InputError(
                    f"predictions were given only for {where}, and differ from those that the scores imply. "
                    "Pass the model's predictions for both the reference and production."
                )
        return chunk

    def _shift(self, chunk: Rows) -> Shift | None:
        return self._detector.examine(chunk.features) if self._detector and self.diagnostics else None

    def _on_reference(self, n_rows: int, weights: Floats | None = None) -> dict[str, float]:
        """The reference's metrics, with counts scaled to a chunk of `n_rows`."""
        weights = np.ones(len(self.reference_)) if weights is None else weights
        return evaluate(self.metrics_, self.reference_, self._terms, weights * n_rows / weights.sum())

    def _result(self, values: Mapping[str, float | Estimate], shift: Shift | None = None) -> Result:
        shift, estimates = shift if self.diagnostics else None, {}
        notices = [*self.notices_, *(shift.warnings if shift else [])]
        for metric in self.metrics_:
            estimate = values[metric.name]
            if not isinstance(estimate, Estimate):
                estimate = Estimate(float(np.clip(estimate, metric.low, metric.high)))
            if math.isnan(estimate.value):
                notices.append(_UNDEFINED(metric=metric.name, reason=metric.undefined_when))
                estimate = Estimate(math.nan, reason=str(notices[-1]))
            estimates[metric.name] = estimate
        return Result(estimates, notices, shift.diagnostics if shift else None)

    def _result_from(self, forecast: Forecast, shift: Shift | None = None) -> Result:
        estimates, doubts = {}, {}
        values = evaluate(self.metrics_, forecast.rows, forecast.expected)
        for metric, value in zip(self.metrics_, values.values(), strict=True):
            estimates[metric.name] = Estimate(value)
            if self.confidence is not None and not math.isnan(value):
                g = metric.gradient(forecast.rows, forecast.expected)
                estimates[metric.name] = Estimate.within(
                    value, forecast.spread(metric, value, g), self.confidence
                )
                doubts[metric.name] = _doubt(forecast, g)
        if shift and self.diagnostics:
            for name, (worst, best) in forecast.extreme_values(self.metrics_, shift.outside).items():
                estimates[name] = replace(estimates[name], worst_case=worst, best_case=best)
        result = replace(self._result(estimates, shift), forecast=forecast)
        result.warnings.extend(_too_doubtful(doubts, self._most_doubt))
        if self.diagnostics:
            result.warnings.extend(self._score_check.notices(forecast.rows, shift))
        return result


def _doubt(forecast: Forecast, g: Floats) -> float:
    """How far the expected terms may be off, in units of what the labels' own noise does to the metric."""
    noise = forecast.noise.by_row(forecast.expected, g).sum() * max(1, len(forecast.rows) / _YARDSTICK_ROWS)
    return math.sqrt(forecast.model_error(g) / noise) if noise else 0.0


def _too_doubtful(doubts: Mapping[str, float], most: float) -> list[Notice]:
    worst = max(doubts, key=doubts.__getitem__, default=None)
    return [CANNOT_TELL(name=worst, times=doubts[worst])] if worst and doubts[worst] > most else []
