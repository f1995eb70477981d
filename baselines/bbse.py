"""Black-box shift estimation (Lipton et al., 2018)."""

import numpy as np

from pape.base.arrays import Floats
from pape.baselines.label_shift import LabelShift
from pape.metrics.rows import Reference, Rows


class BBSE(LabelShift):
    """The classes' shares are those that explain the shares of the chunk's predictions.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    def _fit(self, reference: Reference) -> None:
        super()._fit(reference)
        counts = np.zeros((len(self._reference_shares),) * 2)
        np.add.at(counts, (reference.predictions.astype(int), reference.labels.astype(int)), 1)
        self._predicted, rates = counts.sum(axis=1) / len(reference), counts / counts.sum(axis=0).clip(1)
        # Centred, so that the changes sum to 0, and are 0 where the predictions say nothing about the labels.
        seen = self._reference_shares > 0
        self._undo = np.linalg.pinv((rates - rates[:, seen].mean(axis=1, keepdims=True)) * seen, rtol=1e-9)

    def _shares(self, chunk: Rows, p: Floats) -> Floats:
        predicted = np.bincount(chunk.predictions, minlength=p.shape[1]) / len(chunk)
        return self._reference_shares + self._undo @ (predicted - self._predicted)
