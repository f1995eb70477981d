"""Check a method against what the benchmark assumes of it."""

import copy
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from pape.estimators.duck_typing import call, read_estimates
from pape.metrics.definitions import DEFAULT_METRICS, METRIC_NAMES, resolve_metrics

_REFERENCE_ROWS, _CHUNK_ROWS = 1200, 300


class _Sample(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    scores: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray

    @classmethod
    def draw(cls, n: int, shift: float, rng: np.random.Generator) -> "_Sample":
        X = pd.DataFrame(
            {"a": rng.normal(shift, size=n), "b": rng.normal(size=n), "level": rng.integers(3, size=n)}
        )
        scores = expit(2 * X["a"].to_numpy())
        labels = rng.random(n) < expit(1.5 * X["a"] + 0.5 * X["b"]).to_numpy()
        weights = rng.uniform(0.5, 1.5, _REFERENCE_ROWS)
        return cls(X, labels.astype(int), scores, (scores > 0.5).astype(int), weights)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _on_copy(step: str, action: Callable[[_Sample], Any], sample: _Sample) -> Any:
    lent = copy.deepcopy(sample)
    result = action(lent)
    for name, before, after in zip(_Sample._fields, sample, lent, strict=True):
        _require(pd.DataFrame(before).equals(pd.DataFrame(after)), f"{step} changed its input {name}.")
    return result


def _fit(method: Any, reference: _Sample) -> Any:
    _on_copy("fit", lambda s: call(method.fit, s.X, s.y, s.scores, predictions=s.predictions), reference)
    return method


def _estimate(method: Any, chunk: _Sample) -> pd.DataFrame:
    result = _on_copy(
        "estimate",
        lambda s: call(method.estimate, s.X, s.scores, predictions=s.predictions, weights=s.weights),
        chunk,
    )
    return pd.DataFrame(read_estimates(result), index=["value", "lower", "upper"])


def _check_values(estimates: pd.DataFrame) -> None:
    known = [name for name in estimates if name in METRIC_NAMES]
    _require(
        bool(known), f"estimate returned {list(estimates)}, but none of the metrics {list(METRIC_NAMES)}."
    )
    if unknown := [name for name in estimates if name not in METRIC_NAMES]:
        warnings.warn(f"The benchmark ignores {unknown}: its metrics are {list(METRIC_NAMES)}.", stacklevel=3)
    for metric in resolve_metrics(known):
        value, lower, upper = estimates[metric.name]
        _require(
            metric.low <= value <= metric.high,
            f"{metric.name} is {value}, outside its range of {metric.low} to {metric.high}.",
        )
        _require(not (lower > value or upper < value), f"{metric.name} lies outside its own interval.")


def _requires_metrics(factory: type) -> bool:
    parameter = inspect.signature(factory).parameters.get("metrics")
    return parameter is not None and parameter.default in (parameter.empty, None)


def check_method(method: Any) -> None:
    """Raise an `AssertionError` that names the fault if a method breaks the contract, on synthetic data.

    `method` is a class, or an unfitted instance. It must be repeatable, leave its inputs unchanged, carry no
    state from chunk to chunk or from fit to fit, and return values in range.

    >>> from pape import CBPE
    >>> check_method(CBPE)
    """

    def fresh() -> Any:
        if isinstance(method, type):
            offered = {"categorical": ["level"], "random_state": 0}
            return call(
                method, **offered, **({"metrics": list(DEFAULT_METRICS)} if _requires_metrics(method) else {})
            )
        return copy.deepcopy(method)

    rng = np.random.default_rng(0)
    reference, other_reference = (_Sample.draw(_REFERENCE_ROWS, shift, rng) for shift in (0, -0.5))
    chunk, other_chunk = (_Sample.draw(_CHUNK_ROWS, shift, rng) for shift in (0.5, -0.5))

    expected = _estimate(_fit(fresh(), reference), chunk)
    _check_values(expected)
    _require(
        expected.equals(_estimate(_fit(fresh(), reference), chunk)),
        "The method is not repeatable: two fresh fits disagree. Seed its randomness.",
    )
    used = _fit(fresh(), reference)
    _check_values(_estimate(used, other_chunk))
    _require(
        expected.equals(_estimate(used, chunk)),
        "The method carries state between chunks: an estimate depends on the chunk before.",
    )
    refitted = _fit(fresh(), other_reference)
    _estimate(refitted, other_chunk)
    _require(
        expected.equals(_estimate(_fit(refitted, reference), chunk)),
        "The method carries state between fits: a second fit differs from a fresh one.",
    )
