"""A metric's change as a sum over rows, for any metric."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.cluster import MiniBatchKMeans

from pape.base.arrays import Floats, Ints
from pape.metrics.definitions import Metric, evaluate
from pape.metrics.rows import Rows, widened

Z_95 = 1.96
_CLUSTERS = 32
_STEP = 0.01


@dataclass(frozen=True)
class Scored:
    """Rows with their terms, realized or expected."""

    rows: Rows
    terms: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> "Scored":
        return Scored(self.rows.take(index), self.terms[index])

    def value(self, metric: Metric, size: float | None = None) -> float:
        """A count is scaled to `size` rows."""
        value = evaluate([metric], self.rows, self.terms)[metric.name] if len(self) else np.nan
        return value * size / len(self) if metric.grows_with_rows and size and len(self) else value


class Mixture:
    """Half reference and half period: midway between them, a linear account of the change errs least."""

    def __init__(self, reference: Scored, period: Scored) -> None:
        self._sizes = len(reference), len(period)
        half, width = max(self._sizes), max(reference.terms.shape[1], period.terms.shape[1])
        sides = [side.take(np.arange(half) % len(side)) for side in (reference, period)]
        self._rows = Rows.of(
            np.concatenate([side.rows.scores for side in sides]),
            np.concatenate([side.rows.predictions for side in sides]),
        )
        self._terms = np.asfortranarray(np.concatenate([widened(side.terms, width) for side in sides]))
        self._groups = _alike_outputs(self._rows)

    def effects(self, metric: Metric, change: float, size: int) -> tuple[Floats, Floats]:
        """How much better or worse each row is than the average reference row, in the metric's units.

        The reference's rows average 0, and the period's average `change`. `size` is the period's rows.
        """
        influence = self._influence(metric) * (size if metric.grows_with_rows else len(self._rows))
        before, after = (
            half[:count] for half, count in zip(np.split(influence, 2), self._sizes, strict=True)
        )
        before, after = before - before.mean(), after - before.mean()
        # For a ratio or a root, the linear account is off by one factor. What is left is spread evenly.
        scale = (
            change / after.mean()
            if 0.5 * abs(after.mean()) < change * np.sign(after.mean()) < 2 * abs(after.mean())
            else 1
        )
        return scale * before, scale * (after - after.mean()) + change

    def _influence(self, metric: Metric) -> Floats:
        """The metric's slope in each row's weight.

        Its gradient gives the part that a row's label adds. The rest depends only on the model's outputs,
        so it is measured by reweighting groups of rows with like outputs.
        """
        from_label = np.nansum(metric.gradient(self._rows, self._terms) * self._terms, axis=1)

        def reweighted(extra: Floats | float) -> float:
            return evaluate([metric], self._rows, self._terms, np.ones(len(self._rows)) + extra)[metric.name]

        counts, start = np.bincount(self._groups), reweighted(0)
        slopes = np.array(
            [reweighted(_STEP * (self._groups == group)) - start for group in range(len(counts))]
        )
        rest = (slopes / _STEP - np.bincount(self._groups, from_label)) / counts
        return from_label + np.nan_to_num(rest)[self._groups]


def _alike_outputs(rows: Rows) -> Ints:
    ranks = rankdata(rows.scores.reshape(len(rows), -1), axis=0) / len(rows)
    if ranks.shape[1] == 1:
        groups = (ranks[:, 0] * _CLUSTERS).astype(int)
    else:
        groups = MiniBatchKMeans(min(_CLUSTERS, len(rows)), n_init=1, random_state=0).fit_predict(ranks)
    if rows.predictions.dtype.kind != "f":
        groups = groups + (_CLUSTERS + 1) * rows.predictions
    return np.unique(groups, return_inverse=True)[1]
