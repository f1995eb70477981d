"""LightGBM's trees, evaluated a column at a time: many times faster than its row-by-row walk."""

from collections import defaultdict
from dataclasses import dataclass

import numba
import numpy as np

from pape.rows import Floats, Ints

_BLOCK = 1024  # rows that stay in the first-level cache
_CATEGORICAL, _MISSING_GOES_LEFT, _KNOWS_MISSING = 1, 2, 8  # bits of LightGBM's decision_type


@dataclass(frozen=True)
class Forest:
    """All trees' splits end to end. Split k of a tree moves some rows of leaf `parents[k]` to leaf k + 1."""

    sizes: Ints
    columns: Ints
    thresholds: Floats
    decisions: Ints
    left_children: Ints
    leaf_values: Floats
    word_bounds: Ints
    words: Ints

    @classmethod
    def parse(cls, model: str) -> "Forest":
        lines = defaultdict(list)
        for name, _, numbers in (line.partition("=") for line in model.split("\n")):
            lines[name].append(numbers)

        def field(name: str, dtype: type) -> np.ndarray:
            return np.fromstring(" ".join(filter(None, lines[name])), dtype, sep=" ")

        # Each tree's bounds restart at 0, where the difference is negative.
        widths = np.diff(field("cat_boundaries", np.int64))
        return cls(
            sizes=field("num_leaves", np.int64),
            columns=field("split_feature", np.int64),
            thresholds=field("threshold", np.float64),
            decisions=field("decision_type", np.int64),
            left_children=field("left_child", np.int64),
            leaf_values=field("leaf_value", np.float64),
            word_bounds=np.concatenate([[0], np.cumsum(widths[widths > 0])]),
            words=field("cat_threshold", np.uint32),
        )

    def predict(self, features: Floats) -> Floats:
        """The raw sum of the leaves: log-odds, for a classifier."""
        return _predict(
            np.ascontiguousarray(features.T),
            self.sizes,
            self.columns,
            self.thresholds,
            self.decisions,
            _parents(self.sizes, self.left_children),
            self.leaf_values,
            self.word_bounds,
            self.words,
        )


@numba.njit(cache=True)
def _parents(sizes: Ints, left_children: Ints) -> Ints:
    """The left child keeps its parent's leaf number, so a split's leftmost leaf is the one it divided."""
    parents = np.empty(len(left_children), np.uint8)
    first = 0
    for size in sizes:
        for split in range(first + size - 2, first - 1, -1):
            child = left_children[split]
            parents[split] = ~child if child < 0 else parents[first + child]
        first += size - 1
    return parents


@numba.njit(cache=True)
def _split_numbers(
    leaves: Ints, parent: np.uint32, child: np.uint32, values: Floats, threshold: float, decision: int
) -> None:
    missing_left = bool(decision & _MISSING_GOES_LEFT) if decision & _KNOWS_MISSING else threshold >= 0
    for row in range(len(leaves)):
        right = (values[row] > threshold) if missing_left else not (values[row] <= threshold)
        leaves[row] = child if (leaves[row] == parent) & right else leaves[row]


@numba.njit(cache=True)
def _split_levels(leaves: Ints, parent: np.uint32, child: np.uint32, codes: Ints, left_words: Ints) -> None:
    if len(left_words) == 1:  # The common case needs no look-up, so it vectorises.
        word = left_words[0]
        for row in range(len(leaves)):
            right = (
                np.uint32(word >> (codes[row] & np.uint32(31))) & np.uint32(codes[row] < np.uint32(32)) == 0
            )
            leaves[row] = child if (leaves[row] == parent) & right else leaves[row]
        return
    for row in range(len(leaves)):
        if leaves[row] == parent:
            code = codes[row]
            if code >> 5 >= len(left_words) or not (left_words[code >> 5] >> (code & 31)) & 1:
                leaves[row] = child


@numba.njit(cache=True)
def _predict(
    table: Floats,
    sizes: Ints,
    columns: Ints,
    thresholds: Floats,
    decisions: Ints,
    parents: Ints,
    leaf_values: Floats,
    word_bounds: Ints,
    words: Ints,
) -> Floats:
    total = np.zeros(table.shape[1])
    for start in range(0, len(total), _BLOCK):
        values = table[:, start : start + _BLOCK].copy()
        codes = np.where((values >= 0) & (values < 2**31), values, 2**31).astype(np.uint32)
        sums = total[start : start + _BLOCK]
        leaves = np.empty(len(sums), np.uint32)
        split = first_leaf = level_split = 0
        for size in sizes:
            leaves[:] = 0
            for leaf in range(1, size):
                parent, child, column = np.uint32(parents[split]), np.uint32(leaf), columns[split]
                if decisions[split] & _CATEGORICAL:
                    left_words = words[word_bounds[level_split] : word_bounds[level_split + 1]]
                    _split_levels(leaves, parent, child, codes[column], left_words)
                    level_split += 1
                else:
                    _split_numbers(leaves, parent, child, values[column], thresholds[split], decisions[split])
                split += 1
            tree_values = leaf_values[first_leaf : first_leaf + size]
            for row in range(len(sums)):
                sums[row] += tree_values[leaves[row]]
            first_leaf += size
    return total
