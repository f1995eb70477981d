"""`DoublyRobust` with one part taken out, for `experiment=ablation`."""

import numpy as np

from pape import outcome
from pape.doubly_robust import DoublyRobust
from pape.rows import Floats


class NoTrees(DoublyRobust):
    _parts = (outcome.linear,)


class NoLinear(DoublyRobust):
    _parts = (outcome.trees,)


class ScoreOnly(DoublyRobust):
    _parts = ()


class NoCorrection(DoublyRobust):
    def _share_to_keep(self, step: Floats, variance: Floats, shifted: bool) -> Floats:
        return np.zeros_like(step)


class NoShrinking(DoublyRobust):
    def _share_to_keep(self, step: Floats, variance: Floats, shifted: bool) -> Floats:
        return np.ones_like(step)
