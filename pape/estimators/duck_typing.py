"""Call any class that has `fit` and `estimate`, passing only the optional arguments that it asks for."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any


def asks_for(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


def call(function: Callable[..., Any], *arguments: Any, **optional: Any) -> Any:
    return function(
        *arguments, **{name: value for name, value in optional.items() if asks_for(function, name)}
    )


def read_estimates(result: Any) -> dict[str, tuple[float, float, float]]:
    """Each metric's value, lower and upper bound, from a `Result` or a plain mapping to numbers."""
    if not isinstance(result, Mapping):
        raise TypeError(f"estimate must return a mapping from metric to number, not {type(result).__name__}.")
    return {name: _with_bounds(estimate) for name, estimate in result.items()}


def _with_bounds(estimate: Any) -> tuple[float, float, float]:
    if isinstance(estimate, tuple) and not hasattr(estimate, "value"):
        value, lower, upper = map(float, estimate)
        return value, lower, upper
    if not hasattr(estimate, "value"):
        return float(estimate), math.nan, math.nan
    lower, upper = (float(getattr(estimate, bound, math.nan)) for bound in ("lower", "upper"))
    return float(estimate.value), lower, upper
