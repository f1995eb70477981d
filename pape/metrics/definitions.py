"""What every metric is: a function of the model's outputs and of per-row terms.

A row's terms are all that its label contributes: an indicator for each scored class, or a few losses. So one
formula gives the realized value (on terms), the estimate (on expected terms) and the reweighted value.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pape.base.arrays import Floats
from pape.metrics.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    undefined_when: str = "its formula has no value on these rows"
    low: float = 0.0
    high: float = 1.0
    higher_is_better: bool | None = True
    """None if a move either way is worse."""
    grows_with_rows: bool = False

    def of(self, rows: Rows, terms: Floats, weights: Floats) -> float:
        """NaN if undefined. `weights` include the rows' own."""
        raise NotImplementedError

    def gradient(self, rows: Rows, terms: Floats) -> Floats:
        """How the value moves with each term of each row."""
        raise NotImplementedError


MetricSpec = str | Metric | Callable[..., Any]
MetricSpecs = MetricSpec | Sequence[MetricSpec] | Mapping[str, MetricSpec]


def evaluate(
    metrics: Sequence[Metric], rows: Rows, terms: np.ndarray, weights: Floats | None = None
) -> dict[str, float]:
    """Each metric on realized or expected terms. A binary problem's may be given as one plain column.

    `weights` say how many times each row occurs. They multiply the rows' own.
    """
    terms = np.asarray(terms, dtype=float, order="F")
    terms = terms[:, None] if terms.ndim == 1 else terms
    weights = rows.weights if weights is None else weights * rows.weights
    with np.errstate(all="ignore"):
        return {metric.name: metric.of(rows, terms, weights) for metric in metrics}
