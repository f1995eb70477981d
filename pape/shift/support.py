"""Which rows lie where the reference has none, and how much their labels could matter."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from pape.base.arrays import Bools, Floats, Ints
from pape.learners.partitions import Partition
from pape.metrics.definitions import Metric, RankMetric, evaluate
from pape.metrics.rows import Rows

_RANGE_CELLS = 64
_PAIR_BINS, _PAIR_LEVELS, _PAIRED_FEATURES = 8, 24, 32
_MIN_EXPECTED_ROWS = 5  # An empty pair of cells says nothing unless chance would have filled it.
_CUTS = 17


class Pairs:
    """The reference's two-way tables, over coarse cells of its first 32 features."""

    def __init__(self, reference: Floats, categorical: Bools) -> None:
        self._partitions = [
            Partition(column, kind, _PAIR_BINS, _PAIR_LEVELS)
            for column, kind in zip(reference.T[:_PAIRED_FEATURES], categorical, strict=False)
        ]
        self.width = max(partition.count for partition in self._partitions)
        self.columns = list(combinations(range(len(self._partitions)), 2))
        self.reference_cells = self.cells(reference)
        self.tables = self.count(self.reference_cells)

    def cells(self, features: Floats) -> list[Ints]:
        return [
            p.of(column).astype(np.int16) for p, column in zip(self._partitions, features.T, strict=False)
        ]

    def joint(self, cells: list[Ints], pair: int | np.integer) -> Ints:
        first, second = self.columns[pair]
        return cells[first] * self.width + cells[second]

    def count(self, cells: list[Ints]) -> Ints:
        tables = [
            np.bincount(self.joint(cells, k), minlength=self.width**2) for k in range(len(self.columns))
        ]
        return np.array(tables, dtype=int).reshape(-1, self.width, self.width)


class Support:
    """A row is outside if it has a new level, a number in an empty range, or a telling new pair of values."""

    def __init__(self, reference: Floats, categorical: Bools, pairs: Pairs) -> None:
        self._categorical, self._pairs = categorical, pairs
        self._low, self._high = np.nanmin(reference, axis=0), np.nanmax(reference, axis=0)
        self._counts = []
        # A reference row alone in its cell would be outside the support of all the others.
        alone = np.zeros(len(reference), dtype=bool)
        for column, values in enumerate(reference.T):
            cells = self._cells(column, values)
            self._counts.append(np.bincount(cells, minlength=max(_RANGE_CELLS + 3, cells.max() + 2)))
            alone |= self._counts[-1][cells] == 1
        tables = pairs.tables
        by_chance = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True) / len(reference)
        telling = by_chance >= _MIN_EXPECTED_ROWS
        self._holes = telling & (tables == 0)
        for pair, singletons in enumerate(telling & (tables == 1)):
            if singletons.any():
                alone |= singletons.ravel()[pairs.joint(pairs.reference_cells, pair)]
        self.usual_share = float((alone.sum() + 1) / (len(reference) + 2))

    def _cells(self, column: int, values: Floats) -> Ints:
        if self._categorical[column]:
            return values.astype(int)
        low, high = self._low[column], self._high[column]
        cells = np.floor((values - low) / ((high - low) or 1) * _RANGE_CELLS)
        cells[(values < low) | (values > high)] = _RANGE_CELLS + 1
        cells[np.isnan(values)] = _RANGE_CELLS + 2
        return cells.astype(int)

    def outside(self, features: Floats, pair_cells: list[Ints], pair_tables: Ints) -> Bools:
        """For each row and feature, whether that feature puts the row outside."""
        alone = np.column_stack(
            [
                counts.take(self._cells(j, features[:, j]), mode="clip") == 0
                for j, counts in enumerate(self._counts)
            ]
        )
        jointly = np.zeros_like(alone)
        for pair in np.flatnonzero((self._holes & (pair_tables > 0)).any(axis=(1, 2))):
            in_hole = self._holes[pair].ravel()[self._pairs.joint(pair_cells, pair)]
            jointly[np.ix_(in_hole, self._pairs.columns[pair])] = True
        return np.where(alone.any(axis=1, keepdims=True), alone, jointly)


def extreme_values(
    metrics: Sequence[Metric], chunk: Rows, p: Floats, outside: Bools
) -> dict[str, tuple[float, float]]:
    """Each metric's worst and best value over labellings of the rows outside; the others keep `p`.

    Monotone functions of the cells peak where each predicted class is all right or all wrong. Ranking metrics
    peak where a score threshold separates the labels, and up to 17 thresholds are tried.
    """
    flagged = chunk.predictions[outside]
    labellings = (
        [np.where(flagged, *sides) for sides in product([0.0, 1.0], repeat=2)] if outside.any() else []
    )
    if any(isinstance(metric, RankMetric) for metric in metrics):
        position = np.argsort(np.argsort(chunk.scores[outside]))
        for cut in np.unique(np.linspace(0, len(position), _CUTS).round()) if outside.any() else []:
            labellings += [position >= cut, position < cut]
    candidates, filled = [evaluate(metrics, chunk, p)], p.copy()
    for labels in labellings:
        filled[outside] = labels
        candidates.append(evaluate(metrics, chunk, filled))
    extremes = {}
    for metric in metrics:
        values = [candidate[metric.name] for candidate in candidates]
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        extremes[metric.name] = (low, high) if metric.higher_is_better else (high, low)
    return extremes
