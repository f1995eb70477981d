"""The tilt that makes an outcome model fit the reference under a chunk's weights."""

import numpy as np

from pape.base.arrays import Floats
from pape.learners.tilts import Tilt
from pape.metrics.rows import Rows

_SLICE_ROWS = 2_000  # limits memory: a design has a number for each row, class and part of the tilt


class Correction:
    """Each row's gradient and Fisher information are computed once, so a chunk costs a few sums."""

    def __init__(
        self, tilt: Tilt, rows: Rows, fitted: Floats, terms: Floats, design_effect: float, prior_sd: float
    ) -> None:
        self._prior_sd = prior_sd
        self._design_effect = design_effect
        self._gradients = np.empty((len(rows), tilt.size), order="F")
        self._information = np.empty((len(rows), tilt.size**2), order="F")
        for start in range(0, len(rows), _SLICE_ROWS):
            some = slice(start, start + _SLICE_ROWS)
            design = tilt.design(rows.take(some), fitted[some])
            self._gradients[some] = tilt.row_gradients(fitted[some], design, terms[some])
            self._information[some] = tilt.information(fitted[some], design).reshape(-1, tilt.size**2)

    def __call__(self, weights: Floats) -> Floats:
        """The posterior mean of θ ~ N(0, prior_sd² I), given the weighted gradient at 0: a shrunken Newton step.

        The gradient has mean `information @ θ`, and the sandwich variance, which uneven weights inflate.
        """
        size = self._gradients.shape[1]
        information = (weights @ self._information).reshape(size, size)
        gradient_variance = (weights**2 @ self._information).reshape(size, size)
        covariance = self._prior_sd**2 * information  # of θ with the gradient
        total_variance = covariance @ information + self._design_effect * gradient_variance
        ridge = np.eye(size)  # keeps the matrix invertible
        return covariance @ np.linalg.solve(total_variance + ridge, weights @ self._gradients)
