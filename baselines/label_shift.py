"""The base of methods that assume that only the classes' shares have changed."""

from typing import ClassVar

import numpy as np

from pape.base.arrays import Floats
from pape.estimators.base import Estimator
from pape.estimators.needs import CLASSIFIERS, Needs
from pape.estimators.result import Result
from pape.learners.calibration import ClassCalibrators
from pape.metrics.definitions import evaluate
from pape.metrics.rows import Reference, Rows, every_class

_MIN_SHARE = 1e-6  # Set by hand.


class LabelShift(Estimator):
    """Move the calibrated scores to the chunk's estimated shares of the classes, and apply CBPE."""

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS)

    def _fit(self, reference: Reference) -> None:
        self._calibrated = ClassCalibrators("isotonic", reference, self._terms)()
        self._reference_shares = every_class(self._terms).mean(axis=0)

    def _shares(self, chunk: Rows, p: Floats) -> Floats:
        raise NotImplementedError

    def _moved(self, p: Floats, shares: Floats) -> Floats:
        moved = p * (shares.clip(_MIN_SHARE, 1 - _MIN_SHARE) / np.maximum(self._reference_shares, _MIN_SHARE))
        return moved / (moved @ np.ones(len(shares)))[:, None]

    def _estimate(self, chunk: Rows) -> Result:
        p = every_class(self._calibrated(chunk))
        moved = self._moved(p, self._shares(chunk, p))
        return self._result(evaluate(self.metrics_, chunk, moved[:, -self._terms.shape[1] :]))
