"""The cheapest way to hand out labels in given shares, where giving a row a class costs 1 less its probability."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from pape.base.arrays import Floats

_BLURS = (0.05, 0.01, 0.002)


def matched_costs(p: Floats, shares: Floats) -> Floats:
    """Each row's cost, in any order. `p` and `shares` have a column for each class."""
    if len(shares) == 2:  # In one dimension, the highest scores get the positive labels.
        return np.abs(np.sort(p[:, 1]) - (np.arange(len(p)) >= round(shares[0] * len(p))))
    p, shares = p[:, shares > 0], shares[shares > 0]

    def dual(prices: Floats, blur: float) -> tuple[float, Floats]:
        """Smoothed, so that it has a gradient: each class's surplus of rows at these prices."""
        bids = (p - prices) / blur
        best = logsumexp(bids, axis=1, keepdims=True)
        return blur * best.mean() + prices @ shares, shares - np.exp(bids - best).mean(axis=0)

    prices = np.zeros(len(shares))
    for blur in _BLURS:
        prices = minimize(dual, prices, args=(blur,), jac=True, method="L-BFGS-B").x
    bids = (p - prices) / _BLURS[-1]
    return 1 - (np.exp(bids - logsumexp(bids, axis=1, keepdims=True)) * p).sum(axis=1)
