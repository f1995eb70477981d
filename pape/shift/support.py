"""Which rows lie where the reference has none."""

import numpy as np

from pape.base.arrays import Bools, Floats, Ints
from pape.shift.pairs import Pairs

_RANGE_CELLS = 64
_MIN_EXPECTED_ROWS = 5  # An empty pair of cells says nothing unless chance would have filled it.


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
