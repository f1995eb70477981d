"""Active statistical inference (Zrnic and Candès, 2024)."""

import numpy as np

from pape.base.arrays import Floats, Ints
from pape.baselines.ppi import PPI
from pape.estimators.base import HeldChunk


class ActiveInference(PPI):
    """Label uncertain rows more often, and weigh each label's surprise by how unlikely it was to be asked for.

    Uncertainty is the noise that a row's label adds to the first metric.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    chooses = True

    def _start(self) -> None:
        super()._start()
        self._asked: dict[int, tuple[Ints, Floats]] = {}

    def _choose(self, chunk: int, unlabelled: Ints, budget: int, rng: np.random.Generator) -> Ints:
        added = self._held(chunk)
        g = self.metrics_[0].gradient(added.rows, added.prepared)
        uncertainty = np.sqrt(self._forecaster.noise.by_row(added.prepared, g))[unlabelled]
        chances = uncertainty / (uncertainty.mean() or 1) + 1
        for _ in range(budget):
            chances = np.minimum(chances * budget / chances.sum(), 1)
        # Systematic sampling meets both the budget and each row's chance.
        order = rng.permutation(len(unlabelled))
        marks = (rng.random() + np.arange(budget)) * chances.sum() / budget
        picked = np.unique(order[np.searchsorted(np.cumsum(chances[order]), marks).clip(max=len(order) - 1)])
        self._asked[chunk] = unlabelled[picked], chances[picked]
        return unlabelled[picked]

    def _chances(self, chunk: int, added: HeldChunk) -> Floats:
        """Rows that others chose are taken to be random."""
        asked, chances = self._asked.get(chunk, ([], np.empty(0)))
        return (
            chances if np.array_equal(asked, np.flatnonzero(added.known)) else super()._chances(chunk, added)
        )

    def _mean(self, chunk: int, added: HeldChunk, seen: Floats, predicted: Floats) -> tuple[float, float]:
        chances = self._chances(chunk, added)
        surprises = (seen - predicted[added.known]) / chances / len(predicted)
        return predicted.mean() + surprises.sum(), float(np.sum((1 - chances) * surprises**2))
