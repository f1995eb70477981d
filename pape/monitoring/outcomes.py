"""What the labels that have arrived add to a chunk's estimates."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from pape.estimators.result import Estimate
from pape.metrics.definitions import Metric, evaluate
from pape.tracking.limits import Limits
from pape.uncertainty.forecast import Forecast

_ROUNDING = 1e-9


class Comparison(NamedTuple):
    """Labelled rows beside the label-free forecast for those same rows, which may be the hard ones."""

    realized_alert: bool
    outside_interval: bool | None
    change_from_inputs: float
    change_unexplained: float


def label_free_estimates(
    metrics: Sequence[Metric], forecast: Forecast, confidence: float
) -> dict[str, Estimate]:
    estimates, reach = {}, NormalDist().inv_cdf((1 + confidence) / 2)
    for metric, value in zip(
        metrics, evaluate(metrics, forecast.rows, forecast.expected).values(), strict=True
    ):
        gradient = metric.gradient(forecast.rows, forecast.expected)
        error = math.sqrt(forecast.label_noise(gradient) + forecast.model_error(gradient))
        estimates[metric.name] = Estimate(value, value - reach * error, value + reach * error)
    return estimates


def compare(
    name: str, realized: float, expected: Estimate, labelled: int, whole: float, size: int, limits: Limits
) -> Comparison:
    """`expected` is for the labelled rows, and `whole` is the label-free value for all `size` of the chunk."""
    band = limits.at(labelled)[name]
    from_inputs = expected.value - band.reference
    # Rows that were expected to do worse than the rest of their chunk are excused by that much.
    handicap = whole - limits.at(size)[name].reference - from_inputs
    excused = math.isfinite(handicap) and not band.alerts(realized + handicap, labelled)
    slack = _ROUNDING * abs(realized)
    outside = not expected.lower - slack <= realized <= expected.upper + slack
    return Comparison(
        realized_alert=bool(band.alerts(realized, labelled)) and not excused,
        outside_interval=None if math.isnan(realized + expected.lower) else bool(outside),
        change_from_inputs=from_inputs,
        change_unexplained=realized - expected.value,
    )
