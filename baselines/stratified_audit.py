"""A stratified audit (Fogliato et al., 2024)."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from pape.base.arrays import Ints
from pape.baselines.audited import Audited
from pape.baselines.forecasting import Forecasting
from pape.errors import InputError
from pape.estimators.result import Result
from pape.metrics.definitions import evaluate
from pape.metrics.rows import Reference, widened


@dataclass(eq=False, repr=False)
class StratifiedAudit(Forecasting, Audited):
    """Chunk by chunk, cut the rows into strata of their predicted loss, and weigh each stratum's labels by its size.

    The loss is that of the first metric. It chooses rows in proportion to the strata's sizes, and post-stratifies rows
    that others chose. The default is the best of a grid on the tuning streams, with 25 labels a chunk.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    n_strata : int, default=5
        They have equally many rows.
    """

    _: KW_ONLY
    n_strata: int = 5

    chooses = True

    def _fit(self, reference: Reference) -> None:
        if not isinstance(self.n_strata, Integral) or self.n_strata < 1:
            raise InputError(f"n_strata must be a whole number from 1 up, not {self.n_strata!r}.")
        super()._fit(reference)

    def _ranks(self, chunk: int) -> Ints:
        forecast = self._held(chunk).prepared
        g = self.metrics_[0].gradient(forecast.rows, forecast.expected)
        return np.argsort(
            np.argsort(np.abs(self._losses(forecast.rows, forecast.expected, g)), kind="stable")
        )

    def _choose(self, chunk: int, unlabelled: Ints, budget: int, rng: np.random.Generator) -> Ints:
        """A systematic sample of the rows, which are in random order within each stratum."""
        ranks = self._ranks(chunk)
        strata = ranks[unlabelled] * self.n_strata // len(ranks)
        order = np.lexsort([rng.random(len(unlabelled)), strata])
        return unlabelled[order[((rng.random() + np.arange(budget)) * len(order) / budget).astype(int)]]

    def _estimate(self, chunk: int) -> Result:
        held = self._held(chunk)
        values = evaluate(self.metrics_, held.rows, held.prepared.expected)
        if not held.known.any():
            return self._result(values)
        ranks = self._ranks(chunk)
        strata = ranks * self.n_strata // len(ranks)
        weights = np.bincount(strata)[strata] / np.bincount(strata, held.known)[strata].clip(1)
        # A stratum without labels keeps its forecast.
        is_unseen = np.bincount(strata, held.known)[strata] == 0
        labelled = self._labelled(held)[1]
        terms = widened(held.prepared.expected, labelled.shape[1]).copy()
        terms[held.known] = labelled
        used = held.known | is_unseen
        found = evaluate(
            self.metrics_, held.rows.take(used), terms[used], np.where(is_unseen, 1, weights)[used]
        )
        return self._result(values | {name: value for name, value in found.items() if not np.isnan(value)})
