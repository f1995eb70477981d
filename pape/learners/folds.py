"""How to hold reference rows out, so that a model is judged as production will judge it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pape.base.arrays import Ints
from pape.metrics.rows import Labels, Reference

_FOLDS, _MAX_BLOCKS, _MIN_BLOCK_ROWS = 5, 15, 40  # Set by hand.
# Equal rows are copies if chance would give this many pairs of them different labels, and under this share of those
# do differ. Set by hand, as is the least design effect that counts.
_MIN_DISAGREEMENTS, _MAX_DISAGREEING_SHARE = 20, 0.1
_MIN_DESIGN_EFFECT = 1.1


@dataclass(frozen=True)
class Folds:
    """Blocked cross-validation. With random folds, a model is rewarded for recognising the day from the features."""

    rank: Ints
    """Each row's place in time, from 0 to the number of rows."""
    in_time_order: bool
    """False if the rows are sorted by their label or score, and so were shuffled."""
    design_effect: float
    """How many times the typical row was repeated, as by a join; 1 if none was."""

    @classmethod
    def of(cls, reference: Reference, seed: int, has_features: bool = True) -> "Folds":
        n = len(reference)
        scores = reference.leading_scores
        in_order = not (_is_sorted(reference.labels) or _is_sorted(scores))
        rank = np.arange(n) if in_order else np.random.default_rng(seed).permutation(n)
        if not has_features:  # Rows that only share a score are no copies.
            return cls(rank, in_order, 1.0)
        keys = pd.util.hash_pandas_object(pd.DataFrame(reference.features).assign(score=scores), index=False)
        _, first, group = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
        design_effect = _design_effect(group, np.lexsort([group, scores]), reference.labels)
        if design_effect > 1:  # A row's copies join its fold, or its label would leak.
            rank = np.argsort(np.argsort(rank[first]))[group] * n // len(first)
        return cls(rank, in_order, design_effect)

    def fold_ids(self, blocks_per_fold: int) -> Ints:
        return self.rank * _FOLDS * blocks_per_fold // len(self.rank) % _FOLDS

    @cached_property
    def blocks(self) -> Ints:
        """The stretches of time between which the reference's drift is measured."""
        return self.rank * np.clip(len(self.rank) // _MIN_BLOCK_ROWS, 1, _MAX_BLOCKS) // len(self.rank)


def _is_sorted(values: np.ndarray) -> bool:
    steps = np.diff(values.astype(float))
    if (steps >= 0).all() or (steps <= 0).all():
        return bool(steps.any())
    # Or one class comes after another.
    return int(np.count_nonzero(steps)) < len(np.unique(values)) < len(values) / 10


def _design_effect(group: Ints, by_score: Ints, labels: Labels) -> float:
    """Coarse features repeat by chance, with labels that differ as those of similar rows do. Copies never differ."""
    sizes = pd.DataFrame({"group": group, "label": labels}).value_counts().to_numpy()
    if len(sizes) < 2 * _MIN_DISAGREEMENTS:
        return 1.0
    same = np.diff(group[by_score]) == 0
    differ = np.diff(labels[by_score].astype(float)) != 0
    expected = same.sum() * differ[~same].sum() / max((~same).sum(), 1)
    if expected > _MIN_DISAGREEMENTS and differ[same].sum() < _MAX_DISAGREEING_SHARE * expected:
        return float(effect) if (effect := sizes @ sizes / sizes.sum()) > _MIN_DESIGN_EFFECT else 1.0
    return float(np.gcd.reduce(sizes))
