"""Diagnose how a chunk's features differ from the reference's, and warn when that is too much."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from pape.base.arrays import Bools, Floats, Ints
from pape.estimators.result import Diagnostics
from pape.learners.partitions import Partition
from pape.shift.raking import Margin, effective_sample_size, excess_chi_square, rake
from pape.shift.support import Pairs, Support
from pape.tables.coding import FeatureCoding

MAX_RAKED_ROWS = 100_000  # keeps a chunk's cost flat on larger references

_BINS = 16
_RAKED_PAIRS = 3
_SUPPORT_MIN_EXCESS, _SUPPORT_MAX_P_VALUE = 0.02, 1e-3
_SEPARATING_SHARE = 0.9
_THIN_SHARE, _THIN_ROWS = 0.1, 1000


@dataclass(frozen=True)
class Shift:
    rows: Ints
    """The reference rows that `weights` are for."""
    weights: Floats
    outside: Bools
    diagnostics: Diagnostics
    warnings: list[str]


class ShiftDetector:
    """Works from cell counts, so it cannot overfit many-valued features as a classifier does."""

    def __init__(self, reference: Floats, coding: FeatureCoding) -> None:
        self._reference, self._names, self._categorical = reference, coding.names, coding.categorical
        self.raked = np.sort(np.random.default_rng(0).permutation(len(reference))[:MAX_RAKED_ROWS])

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(self._reference, self._categorical)

    @cached_property
    def _support(self) -> Support:
        return Support(self._reference, self._categorical, self._pairs)

    @cached_property
    def _singles(self) -> list[tuple[Partition, Ints, Ints]]:
        singles: list[tuple[Partition, Ints, Ints]] = []
        for column, kind in zip(self._reference.T, self._categorical, strict=True):
            partition = Partition(column, kind, _BINS)
            cells = partition.of(column[self.raked])
            singles.append((partition, cells, np.bincount(cells, minlength=partition.count)))
        return singles

    def examine(self, features: Floats) -> Shift:
        pair_cells = self._pairs.cells(features)
        pair_tables = self._pairs.count(pair_cells)
        weights, gains = self._rake(features, pair_tables)
        blame = self._support.outside(features, pair_cells, pair_tables)
        outside = np.asarray(blame.any(axis=1))
        excess = self._excess_share(outside)
        if excess:
            gains += excess * blame.sum(axis=0) / blame.sum()
        order = np.argsort(-gains, kind="stable")
        diagnostics = Diagnostics(
            effective_sample_size=effective_sample_size(weights) * len(self._reference) / len(weights),
            shift=float(excess + (1 - excess) * np.abs(weights / weights.mean() - 1).mean() / 2),
            drivers={self._names[j]: float(gains[j] / gains.sum()) for j in order if gains[j] > 0},
            outside_support=float(outside.mean()),
        )
        return Shift(self.raked, weights, outside, diagnostics, self._warnings(diagnostics, blame, excess))

    def _rake(self, features: Floats, pair_tables: Ints) -> tuple[Floats, Floats]:
        """Rake each feature, then the few pairs whose joint counts those leave unexplained."""
        singles = [
            Margin(cells, counts, np.bincount(partition.of(column), minlength=partition.count))
            for (partition, cells, counts), column in zip(self._singles, features.T, strict=True)
        ]
        weights, gains = rake(singles, np.ones(len(self.raked)))
        for pair in self._interacting(pair_tables):
            cells = self._pairs.joint(self._pairs.reference_cells, pair)[self.raked]
            margin = Margin(cells, self._pairs.tables[pair].ravel(), pair_tables[pair].ravel())
            weights, (gain,) = rake([margin], weights)
            gains[list(self._pairs.columns[pair])] += gain / 2
        return weights, gains

    def _interacting(self, observed: Ints) -> list[int]:
        """The pairs furthest from the reference's table, once that is scaled to the chunk's margins."""
        expected = self._pairs.tables + 1e-9
        for axis in (1, 2, 1, 2):
            expected *= (observed.sum(axis, keepdims=True) + 1e-9) / expected.sum(axis, keepdims=True)
        misfit = (((observed - expected) ** 2 - expected) / (expected + 5)).sum(axis=(1, 2))
        return [
            int(pair)
            for pair in np.argsort(-misfit, kind="stable")[:_RAKED_PAIRS]
            if excess_chi_square(
                observed[pair].ravel(), expected[pair].round(3).ravel(), len(self._reference)
            )
        ]

    def _excess_share(self, outside: Bools) -> float:
        """The share outside beyond what fresh reference rows would show, or 0 if small or within noise."""
        usual = self._support.usual_share
        excess = float(outside.mean() - usual) / (1 - usual)
        if (
            excess < _SUPPORT_MIN_EXCESS
            or bdtrc(outside.sum() - 1, len(outside), usual) > _SUPPORT_MAX_P_VALUE
        ):
            return 0.0
        return excess

    def _warnings(self, diagnostics: Diagnostics, blame: Bools, excess: float) -> list[str]:
        shares = blame.mean(axis=0)
        warnings = [
            f"{self._names[j]!r} separates the chunk from the reference: {shares[j]:.0%} of its values are new. "
            "If it is an id or a timestamp, leave it out of the features. If not, check how it is filled."
            for j in np.flatnonzero(shares >= _SEPARATING_SHARE)
            if excess or self._support.usual_share >= _SEPARATING_SHARE
        ]
        if excess:
            culprits = [self._names[j] for j in np.argsort(-shares)[:3] if shares[j] >= shares.max() / 4]
            warnings.append(
                f"{diagnostics.outside_support:.0%} of the rows are outside the reference's support, mostly in "
                f"{', '.join(map(repr, culprits))}. No labels vouch for them, so the interval may not hold."
            )
        worth = diagnostics.effective_sample_size
        if worth < min(_THIN_SHARE * len(self._reference), _THIN_ROWS):
            warnings.append(
                f"The shift is strong, mostly in {next(iter(diagnostics.drivers))!r}: the reference's "
                f"{len(self._reference):,} rows are worth about {worth:,.0f} here. Label more rows like these."
            )
        return warnings
