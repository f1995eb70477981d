"""The few directions in which a wide matrix varies most."""

from typing import Any

import numpy as np

from pape.base.arrays import Floats, Ints

MAX_COMPONENTS = 16  # By trial on the tuning text streams, where 8 did slightly worse.
_MAX_ROWS = 20_000  # Set by hand, for speed and memory.
_MIN_HELD_OUT_VARIANCE = 0.75  # Set by hand, so that raking finds no shift in fresh rows of pure noise.


def spread_evenly(count: int, most: int = _MAX_ROWS) -> Ints:
    """The positions of at most so many rows, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def leading_axes(matrix: Any) -> Floats:
    """The first right singular vectors, as columns, of every other row of a dense or sparse matrix.

    With few rows for their width, some fit noise: those rows spread along them, and fresh ones do not, which would
    look like a shift (Lee, Zou and Wright, 2010). So an axis is kept only if the other rows spread along it too.
    """
    fitted, held_out = matrix[::2], matrix[1::2]
    if not (count := min(MAX_COMPONENTS, *held_out.shape)):
        return np.zeros((matrix.shape[1], 0))
    from sklearn.utils.extmath import randomized_svd

    axes = randomized_svd(fitted, count, random_state=0)[2].T.astype(float)
    own, fresh = ((rows @ axes).var(axis=0) for rows in (fitted, held_out))
    is_real = own > 1e-10 * own.max()  # The rest is rounding error.
    return axes[:, is_real & (fresh > _MIN_HELD_OUT_VARIANCE * own)]
