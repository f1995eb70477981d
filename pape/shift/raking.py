"""A cheap density ratio: raking (Deming and Stephan, 1940), of the margins that differ beyond noise.

A row adds its `counts` to a cell: 1, or its sample weight, scaled so that all sum to their effective sample size.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pape.base.arrays import Bools, Floats, Ints
from pape.learners.partitions import Partitions

_MIN_Z, _MIN_EXPECTED_COUNT = 4.0, 0.1  # Set by hand, so that an unshifted chunk is almost never raked.
_BINS, _RAKED_PAIRS = 16, 3  # Set by hand.
_PAIR_BINS, _PAIR_LEVELS, _PAIRED_FEATURES = 8, 24, 32  # Set by hand, for speed.
_MAX_ROWS = 100_000  # keeps a chunk's cost flat on larger references. Set by hand.


class Margin(NamedTuple):
    """One partition of the rows: each reference group's cell, and the rows that each table has in each cell."""

    reference_cells: Ints
    reference_counts: Floats
    chunk_counts: Floats


def excess_chi_square(observed: Floats, mass: Floats, reference_rows: float) -> float:
    """How far the two-sample chi-square exceeds its expectation, or 0 if that is within noise."""
    expected = mass * (observed.sum() / mass.sum())
    variance = expected + observed * (observed.sum() / reference_rows)
    # Without a floor, one row of a rare level would pass for a shift.
    floored = variance.clip(_MIN_EXPECTED_COUNT)
    by_chance = max(0, (variance / floored).sum() - 1)
    excess = ((observed - expected) ** 2 / floored).sum() - by_chance
    # Sparse cells make the statistic noisier than a chi-square (Haldane, 1937).
    noise = np.sqrt(2 * by_chance + (variance / floored**2).sum())
    return float(excess) if excess > _MIN_Z * noise else 0.0


def _prior_rows(n: int, excess: float) -> float:
    return n / excess


def rake(margins: Sequence[Margin], weights: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Adjust the row `weights` of groups that have these `sizes`.

    Also return the divergence, in nats a chunk row, that each margin explained.
    """
    n_reference = sizes.sum()
    excesses = [excess_chi_square(m.chunk_counts, m.reference_counts, n_reference) for m in margins]
    active = sorted(np.flatnonzero(excesses).tolist(), key=lambda index: -excesses[index])
    divergences = np.zeros(len(margins))
    for index in active:
        cells, _, observed = margins[index]
        totals = weights * sizes
        mass = np.bincount(cells, totals, len(observed)).astype(float)
        effective_rows = mass.sum() ** 2 / (totals @ weights)
        if not (excess := excess_chi_square(observed, mass, effective_rows)):
            continue
        # Gamma-Poisson shrinkage towards 1, with the prior's spread estimated from the excess.
        n, shares = observed.sum(), mass / mass.sum()
        prior_rows = _prior_rows(n, excess)
        ratios = (observed + prior_rows) / (n * shares + prior_rows)
        divergences[index] = max(0.0, (observed @ np.log(ratios) - n * (shares @ ratios - 1)) / n)
        weights = weights * (ratios / (shares @ ratios)).take(cells)
    return weights, divergences


def raked_rows(count: int) -> Ints | slice:
    if count <= _MAX_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).permutation(count)[:_MAX_ROWS])


class Pairs:
    """The reference's two-way tables, over coarse cells of its first 32 features."""

    def __init__(self, reference: Floats, categorical: Bools) -> None:
        paired = slice(_PAIRED_FEATURES)
        self._partitions = Partitions(reference[:, paired], categorical[paired], _PAIR_BINS, _PAIR_LEVELS)
        self.width = max(self._partitions.counts)
        self.columns = list(combinations(range(len(self._partitions.counts)), 2))
        self.reference_cells = self.cells(reference)

    def cells(self, features: Floats) -> list[Ints]:
        return [cells.astype(np.int16) for cells in self._partitions.of(features[:, :_PAIRED_FEATURES])]

    def joint(self, cells: list[Ints], pair: int | np.integer) -> Ints:
        first, second = self.columns[pair]
        return cells[first] * self.width + cells[second]

    def count(self, cells: list[Ints], counts: Floats | None = None) -> Floats:
        pairs = range(len(self.columns))
        tables = [np.bincount(self.joint(cells, pair), counts, self.width**2) for pair in pairs]
        return np.array(tables, dtype=float).reshape(-1, self.width, self.width)


class Raker:
    """Works from cell counts, so it cannot overfit many-valued features as a classifier does.

    Rows that share every cell share their weight, and are raked as one group.
    """

    def __init__(self, reference: Floats, categorical: Bools, counts: Floats) -> None:
        self._count = counts.sum()
        self.rows = raked_rows(len(reference))
        self.pairs = Pairs(reference, categorical)
        self._pair_tables = self.pairs.count(self.pairs.reference_cells, counts)
        self._partitions = Partitions(reference, categorical, _BINS)
        singles = [cells.astype(np.int16) for cells in self._partitions.of(reference[self.rows])]
        self._groups = np.zeros(min(len(reference), _MAX_ROWS), dtype=int)
        for cells, count in zip(singles, self._partitions.counts, strict=True):
            self._groups = pd.factorize(self._groups * count + cells)[0]
        _, first_rows = np.unique(self._groups, return_index=True)
        self._sizes = np.bincount(self._groups, counts[self.rows]).astype(float)
        self._single_cells = [cells[first_rows] for cells in singles]
        self._single_tables = self._tables(singles, counts[self.rows])
        # A pair's cells are unions of the features' own.
        self._pair_cells = [cells[self.rows][first_rows] for cells in self.pairs.reference_cells]

    def __call__(self, features: Floats, counts: Floats, pair_tables: Floats) -> tuple[Floats, Floats]:
        """Rake each feature, then the few pairs whose joint counts those leave unexplained.

        Return weights for `rows`, and the divergence that each feature explained.
        """
        tables = self._tables(self._partitions.of(features), counts)
        singles = list(map(Margin, self._single_cells, self._single_tables, tables))
        weights, divergences = rake(singles, np.ones(len(self._sizes)), self._sizes)
        for pair in self._interacting(pair_tables):
            cells = self.pairs.joint(self._pair_cells, pair)
            margin = Margin(cells, self._pair_tables[pair].ravel(), pair_tables[pair].ravel())
            weights, (divergence,) = rake([margin], weights, self._sizes)
            divergences[list(self.pairs.columns[pair])] += divergence / 2
        return weights.take(self._groups), divergences

    def _tables(self, cells: Sequence[Ints], counts: Floats) -> list[Floats]:
        sizes = self._partitions.counts
        return [np.bincount(own, counts, size).astype(float) for own, size in zip(cells, sizes, strict=True)]

    def _interacting(self, observed: Floats) -> list[int]:
        """The pairs furthest from the reference's table, once that is scaled to the chunk's margins."""
        tables = self._pair_tables + 1e-9
        ones = by_row = np.ones((*tables.shape[:2], 1))
        for _ in range(2):
            by_column = (observed.mT @ ones + 1e-9) / (tables.mT @ by_row)
            by_row = (observed @ ones + 1e-9) / (tables @ by_column)
        expected = tables * (by_row @ by_column.mT)
        misfit = (((observed - expected) ** 2 - expected) / (expected + 5)).sum(axis=(1, 2))
        return [
            int(pair)
            for pair in np.argsort(-misfit, kind="stable")[:_RAKED_PAIRS]
            if excess_chi_square(observed[pair].ravel(), expected[pair].round(3).ravel(), self._count)
        ]
