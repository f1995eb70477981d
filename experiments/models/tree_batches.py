"""A random forest as batches of trees, which can be grown apart and need not be held together."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pape.base.arrays import Floats
from pape.errors import InputError

_TREES_AT_ONCE = 10  # A hundred full-depth trees on California would take 2 GB.


def tree_batches(settings: dict[str, Any]) -> list[range]:
    n_trees = settings.get("n_estimators", 100)
    if not isinstance(n_trees, int) or n_trees < 1:
        raise InputError(f"A forest's n_estimators must be a whole number from 1 up, not {n_trees!r}.")
    return [range(n_trees)[first : first + _TREES_AT_ONCE] for first in range(0, n_trees, _TREES_AT_ONCE)]


def mean_vote(batches: Iterable[range], votes: Iterable[Floats]) -> Floats:
    """The whole forest's output, from each batch's."""
    sizes = list(map(len, batches))
    mean = np.divide(sum(size * vote for size, vote in zip(sizes, votes, strict=True)), sum(sizes))
    return mean.round(12) if mean.ndim == 2 else mean  # Rounding error must not break probabilities' ties.
