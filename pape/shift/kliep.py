"""Log-linear balancing weights: KLIEP (Sugiyama et al., 2008), as Mandoline uses it (Chen et al., 2021)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from pape.base.arrays import Bools, Floats
from pape.learners.partitions import Indicators


class Kliep:
    """Weights proportional to exp(theta . x), under which the reference has the chunk's feature means.

    A unit normal prior on theta keeps it finite where the chunk leaves the reference's support.
    """

    def __init__(self, reference: Floats, categorical: Bools) -> None:
        self._indicators = Indicators(reference, categorical)
        self._reference = self._indicators.of(reference)
        self._variances = self._reference.power(2).mean(axis=0)

    def __call__(self, chunk: Floats) -> Floats:
        target = self._indicators.of(chunk).mean(axis=0)
        penalty = 1 / len(chunk)
        scale = 1 / np.sqrt(self._variances + penalty)  # evens out the curvature, for fewer iterations

        def loss(scaled: Floats) -> tuple[float, Floats]:
            theta = scaled * scale
            log_weights = self._reference @ theta
            normaliser = logsumexp(log_weights)
            imbalance = np.exp(log_weights - normaliser) @ self._reference - target
            return normaliser - theta @ target + penalty * theta @ theta / 2, (
                imbalance + penalty * theta
            ) * scale

        fit = minimize(loss, np.zeros(len(target)), jac=True, method="L-BFGS-B", options={"gtol": 1e-3})
        return softmax(self._reference @ (fit.x * scale)) * self._reference.shape[0]
