"""Where the realized value may fall, given both label noise and the error of the probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc, betaincinv

from pape.base.arrays import Floats
from pape.metrics.definitions import CellMetric, Cells, Metric, RankMetric
from pape.metrics.rows import Rows

# Enough that grid error is far below a percent of the interval's width.
_GRID_POINTS = 56
_GRID_REACH = 6.0  # in standard deviations


def beta_shape(mean: float, variance: float) -> tuple[float, float]:
    """The beta distribution with these moments, or the nearest that exists."""
    mean = min(max(mean, 1e-9), 1 - 1e-9)
    concentration = max(mean * (1 - mean) / max(variance, 1e-18) - 1, 1e-3)
    return mean * concentration, (1 - mean) * concentration


@dataclass(frozen=True)
class BetaSpread:
    a: float
    b: float

    def quantile(self, level: float) -> float:
        return float(betaincinv(self.a, self.b, level))

    def probability_below(self, limit: float) -> float:
        return float(betainc(self.a, self.b, np.clip(limit, 0, 1)))


@dataclass(frozen=True)
class GridSpread:
    """Ascending values and their masses. Quantiles are mid-p, so that small chunks do not over-cover."""

    values: Floats
    masses: Floats

    def quantile(self, level: float) -> float:
        return float(np.interp(level, np.cumsum(self.masses) - self.masses / 2, self.values))

    def probability_below(self, limit: float) -> float:
        return min(1.0, float(self.masses[self.values < limit].sum()))


Spread = BetaSpread | GridSpread


def _count_grid(n: int, mean: float, variance: float) -> tuple[Floats, Floats]:
    """Likely values of a count out of `n`, and their masses."""
    if n == 0:
        return np.zeros(1), np.ones(1)
    reach = _GRID_REACH * np.sqrt(variance) + 2
    counts = np.unique(np.linspace(max(0, mean - reach), min(n, mean + reach), _GRID_POINTS).round())
    edges = np.concatenate([[0], (counts[1:] + counts[:-1]) / (2 * n), [1]])
    return counts, np.diff(betainc(*beta_shape(mean / n, variance / n**2), edges)).clip(0)


@dataclass(frozen=True)
class Outlook:
    """A chunk's probabilities, and `variance(g)`: that of the sum of g * (label - probability)."""

    chunk: Rows
    p: Floats
    variance: Callable[[Floats], float]

    def spread(self, metric: Metric, value: float) -> Spread | None:
        if isinstance(metric, RankMetric):
            return BetaSpread(*beta_shape(value, self.variance(metric.slopes(self.chunk.ranks, self.p))))
        return self._cell_spread(metric)

    @cached_property
    def _grid(self) -> tuple[Cells, Floats]:
        flagged = self.chunk.predictions
        (tp, tp_masses), (fn, fn_masses) = (
            _count_grid(side.sum(), self.p[side].sum(), self.variance(side.astype(float)))
            for side in (flagged, ~flagged)
        )
        return Cells.given(flagged, tp[:, None], fn), np.outer(tp_masses, fn_masses)

    def _cell_spread(self, metric: CellMetric) -> GridSpread | None:
        cells, masses = self._grid
        values = metric.of_cells(cells)
        defined = ~np.isnan(values) & (masses > 0)
        if not defined.any():
            return None
        distinct, index = np.unique(values[defined], return_inverse=True)
        return GridSpread(distinct, np.bincount(index, masses[defined]) / masses[defined].sum())
