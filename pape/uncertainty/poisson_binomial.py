"""The distribution of the number of heads among coins of different biases."""

import numpy as np

from pape.base.arrays import Floats, Ints

_MIN_BLOCK = 32
_NEGLIGIBLE = 1e-20


def _blocks(p: Floats) -> Floats:
    """The distribution within each block of coins, all blocks at once."""
    size = max(_MIN_BLOCK, round(len(p) ** (1 / 3)))
    coins = np.pad(p, (0, -len(p) % size)).reshape(size, -1)
    masses = np.zeros((size + 1, coins.shape[1]))
    masses[0] = 1
    for tossed, coin in enumerate(coins, 1):
        heads = masses[:tossed] * coin
        masses[:tossed] *= 1 - coin
        masses[1 : tossed + 1] += heads
    return masses.T


def _trimmed(first: int, masses: Floats) -> tuple[int, Floats]:
    kept = (masses > _NEGLIGIBLE).nonzero()[0]
    return first + kept[0], masses[kept[0] : kept[-1] + 1]


def poisson_binomial(p: Floats) -> tuple[Ints, Floats]:
    """Consecutive counts and their probabilities, without the tails below 1e-20.

    Trimming keeps each distribution O(sqrt n) long, so direct convolution takes O(n log n) in all.
    """
    parts = [(0, masses) for masses in _blocks(p if len(p) else np.zeros(1))]
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=False)
        odd_one = parts[-1:] if len(parts) % 2 else []
        parts = [_trimmed(i + j, np.convolve(a, b)) for (i, a), (j, b) in pairs] + odd_one
    first, masses = _trimmed(*parts[0])
    return first + np.arange(len(masses)), masses / masses.sum()
