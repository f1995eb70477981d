"""Intervals that hold at every look at once, and so whenever one stops."""

import math


def normal_mixture_radius(variance: float, prior_variance: float, confidence: float) -> float:
    """Robbins's (1970) boundary, around an estimate whose `variance` falls as data come.

    It holds as far as the estimate is normal (Waudby-Smith et al., 2024). `prior_variance` must be fixed beforehand.
    The radius is least, 3.0 standard errors at 95%, when the variance is about an eighth of that.
    """
    if not variance:
        return 0.0
    ratio = prior_variance / variance
    return math.sqrt(variance * (1 + 1 / ratio) * math.log((1 + ratio) / (1 - confidence) ** 2))
