"""What `estimate` returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pandas as pd

from pape.uncertainty.intervals import Spread


@dataclass(frozen=True)
class Estimate:
    """One metric on one chunk.

    `lower` and `upper` bound the realized value, and are NaN for methods without intervals. `reason` says
    why `value` is NaN, if it is. `worst_case` and `best_case` are the values with the least and the most
    favourable labels on the rows outside the reference's support.
    """

    value: float
    lower: float = math.nan
    upper: float = math.nan
    reason: str | None = None
    worst_case: float = math.nan
    best_case: float = math.nan
    _spread: Spread | None = field(default=None, repr=False, compare=False)

    def probability_below(self, limit: float) -> float:
        """The probability that the realized value is below `limit`; NaN for methods without intervals."""
        return math.nan if self._spread is None else self._spread.probability_below(limit)


@dataclass(frozen=True)
class Diagnostics:
    """How a chunk's features differ from the reference's."""

    effective_sample_size: float
    """What the reference is worth, in rows, once it is reweighted to look like the chunk."""
    shift: float
    """The total variation distance, from 0 (alike) to 1 (disjoint), after discounting noise."""
    drivers: dict[str, float]
    """Each shifted feature's share of the shift, largest first."""
    outside_support: float
    """The share of the chunk's rows that have values, or pairs of values, unknown to the reference."""


@dataclass(frozen=True, eq=False)
class Result(Mapping[str, Estimate]):
    """A mapping from metric name to `Estimate`. `warnings` is empty when all is well."""

    _estimates: dict[str, Estimate]
    warnings: list[str] = field(default_factory=list)
    diagnostics: Diagnostics | None = None

    def __getitem__(self, metric: str) -> Estimate:
        return self._estimates[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        table = self.to_frame().dropna(axis=1, how="all").round(4).to_string(index=False)
        return "\n".join([table, *(f"Warning: {warning}" for warning in self.warnings)])

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric."""
        return pd.DataFrame(
            [
                (name, e.value, e.lower, e.upper, e.worst_case, e.best_case, e.reason)
                for name, e in self.items()
            ],
            columns=["metric", "estimate", "lower", "upper", "worst_case", "best_case", "reason"],
        )
