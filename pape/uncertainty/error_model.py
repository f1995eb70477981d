"""How far a chunk's labels may stray from the probabilities learned on a finite, reweighted reference."""

from collections.abc import Callable

import numpy as np

from pape.base.arrays import Floats, Ints
from pape.learners.calibration import Isotonic
from pape.metrics.rows import Reference, Rows
from pape.shift.raking import effective_sample_size

_MAX_BANDS = 20
_ROWS_PER_BAND = 200
_COIN_VARIANCE = 0.25
# At this effective sample size, an adaptation is no surer than its own size. Set by simulation.
_ROWS_TO_ADAPT = 150


class ScoreBands:
    """Equal-count bands of the reference's scores, each split by the prediction."""

    def __init__(self, reference: Rows, most: int = _MAX_BANDS) -> None:
        n_bands = min(most, max(2, len(reference) // _ROWS_PER_BAND))
        self._edges = np.unique(np.quantile(reference.scores, np.arange(1, n_bands) / n_bands))
        self.count = 2 * (len(self._edges) + 1)

    def of(self, rows: Rows) -> Ints:
        return 2 * np.searchsorted(self._edges, rows.scores) + rows.predictions


class ErrorModel:
    """Within a band, the probabilities share one error: that of the band's weighted mean label."""

    def __init__(self, reference: Reference, fitted: Floats | None = None) -> None:
        self._unadapted = Isotonic(reference.scores, reference.labels)()
        fitted = self._unadapted(reference.scores) if fitted is None else fitted
        self._bands = ScoreBands(reference)
        self._band = self._bands.of(reference)
        self._squared_residuals = (reference.labels - fitted) ** 2
        self._unweighted = self._band_variances(np.ones(len(reference)))

    def _band_variances(self, weights: Floats) -> Floats:
        total, squares, misfit = (
            np.bincount(self._band, term, minlength=self._bands.count)
            for term in (weights, weights**2, weights**2 * self._squared_residuals)
        )
        squares = np.maximum(squares, np.finfo(float).tiny)
        effective_rows = total**2 / squares
        # One imaginary coin toss keeps a band that is empty, or free of errors, from looking certain.
        return (effective_rows * misfit / squares + _COIN_VARIANCE) / (effective_rows + 1) ** 2

    def variance(self, chunk: Rows, p: Floats, weights: Floats | None = None) -> Callable[[Floats], float]:
        """A function from g to the variance of the sum of g * (label - p) over the chunk."""
        band = self._bands.of(chunk)
        if weights is None:
            band_variances, doubt = self._unweighted, np.zeros(len(p))
        else:
            band_variances = self._band_variances(weights)
            # Learned weights fall short of the true ones, the more so on a thin reference.
            share_in_doubt = min(1.0, np.sqrt(_ROWS_TO_ADAPT / effective_sample_size(weights)))
            doubt = share_in_doubt * (p - self._unadapted(chunk.scores))

        def of(g: Floats) -> float:
            label_noise = g**2 @ (p * (1 - p))
            reference_noise = np.bincount(band, g, minlength=self._bands.count) ** 2 @ band_variances
            # The doubts about the two predicted classes cannot be counted on to cancel.
            shortfall = np.abs(np.bincount(chunk.predictions, g * doubt)).sum()
            return float(label_noise + reference_noise + shortfall**2)

        return of
