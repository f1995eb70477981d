"""`DoublyRobust` with one part taken out, for `experiment=ablation`."""

from pape.estimators.doubly_robust import DoublyRobust
from pape.learners import outcome


class NoTrees(DoublyRobust):
    _parts = (outcome.linear,)


class NoLinear(DoublyRobust):
    _parts = (outcome.trees,)


class ScoreOnly(DoublyRobust):
    _parts = ()


class NoCorrection(DoublyRobust):
    def _share_to_keep(self, chi_square: float) -> float:
        return 0


class NoShrinking(DoublyRobust):
    def _share_to_keep(self, chi_square: float) -> float:
        return 1
