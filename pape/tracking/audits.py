"""Which rows' labels would narrow the estimates most: a randomized A-optimal design."""

from collections.abc import Sequence

import numpy as np

from pape.base.arrays import Floats, Ints
from pape.metrics.definitions import Metric
from pape.tracking.observation_models import FairLabels
from pape.tracking.tilted_forecast import TiltedForecast

# Both were set by hand. They guard against a forecast that is wrong where it is sure; see docs/methods.md.
_RANDOM_SHARE = 0.2
_EXPONENT = 2.0


def select_rows(
    forecast: TiltedForecast,
    model: FairLabels,
    metrics: Sequence[Metric],
    candidates: Ints,
    budget: int,
    rng: np.random.Generator,
) -> Ints:
    row_variances = np.zeros(len(forecast.rows))
    jacobian = []
    for metric in metrics:  # Each is scaled to a sampling variance of 1, so that they count alike.
        g = forecast.on_unlabelled(metric.gradient(forecast.rows, forecast.expected))
        by_row = forecast.noise.by_row(forecast.expected, g)
        sampling_variance = by_row.sum() or 1
        row_variances += by_row / sampling_variance
        jacobian.append(forecast.corrections[0].vjp_on_all(g) / np.sqrt(sampling_variance))
    posterior = forecast.posterior
    information = model.information(posterior.mean, candidates)
    chosen = select_by_variance_reduction(
        information, row_variances[candidates], np.array(jacobian), posterior.covariance, budget, rng
    )
    return candidates[chosen]


def select_by_variance_reduction(
    information: Floats,
    row_variances: Floats,
    jacobian: Floats,
    covariance: Floats,
    budget: int,
    rng: np.random.Generator,
) -> Ints:
    """Draw rows by the variance that each one's label would take out of the metrics.

    A label removes its own row's sampling variance. It also brings that row's `information` about θ, which has
    this `covariance`. The `jacobian` holds each metric's derivative in θ.
    """
    at_random, candidates = np.split(rng.permutation(len(row_variances)), [int(budget * _RANDOM_SHARE)])
    cross_covariance = jacobian @ covariance  # of the metrics with θ
    reductions = row_variances + np.tensordot(information, cross_covariance.T @ cross_covariance)
    # The Gumbel top-k trick: sampling without replacement, in proportion to a power of the reduction.
    keys = _EXPONENT * np.log(reductions[candidates].clip(1e-300)) + rng.gumbel(size=len(candidates))
    return np.append(at_random, candidates[np.argsort(-keys)[: budget - len(at_random)]])
