"""What a comparison returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Literal

import pandas as pd

from pape.metrics.definitions import Metric

Verdict = Literal["better", "worse", "higher", "lower", "same", "undecided", "undefined"]


@dataclass(frozen=True)
class Difference:
    """One metric of the new model, less that of the old.

    The `verdict` is of the new model. It is "higher" or "lower" for a metric in which neither way is better. While it
    is "undecided", `labels_needed` is about how many more chosen labels would decide it, if `value` is right.
    """

    value: float
    lower: float
    upper: float
    verdict: Verdict
    labels_needed: int = 0


def verdict_of(metric: Metric, lower: float, upper: float) -> Verdict:
    if math.isnan(lower):
        return "undefined"
    if lower <= 0 <= upper:
        return "same" if lower == upper else "undecided"
    if metric.higher_is_better is None:
        return "higher" if lower > 0 else "lower"
    return "better" if (lower > 0) == metric.higher_is_better else "worse"


@dataclass(frozen=True, eq=False, repr=False)
class Differences(Mapping[str, Difference]):
    """A mapping from metric name to `Difference`."""

    _differences: dict[str, Difference]
    rows: int
    labelled_rows: int

    def __getitem__(self, metric: str) -> Difference:
        return self._differences[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._differences)

    def __len__(self) -> int:
        return len(self._differences)

    def __repr__(self) -> str:
        heading = f"New minus old, on {self.rows:,} rows with {self.labelled_rows:,} labels"
        return f"{heading}\n{self.to_frame().round(4).to_string(index=False)}"

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric."""
        return pd.DataFrame({"metric": name} | asdict(difference) for name, difference in self.items())
