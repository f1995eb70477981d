"""Importance weighting (Shimodaira, 2000)."""

from pape.base.arrays import Floats
from pape.estimators.result import Result
from pape.estimators.reweighting import Reweighting
from pape.metrics.rows import Rows


class ImportanceWeighting(Reweighting):
    """The reference's metric under PAPE's weights.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    density_ratio : str or scikit-learn classifier, default="boosted"
        As for `pape.PAPE`.
    """

    def _estimate(self, chunk: Rows) -> Result:
        return self._estimate_weighted(chunk, self._density_ratio(chunk.features))

    def _estimate_weighted(self, chunk: Rows, weights: Floats) -> Result:
        return self._result(self._on_reference(chunk, weights), self._shift(chunk))
