"""`DoublyRobust` with one part taken out, for `experiment=ablation`."""

from typing import Any, ClassVar

from pape.estimators.doubly_robust import DoublyRobust
from pape.learners.stacking import Linear, Trees


def _none(chi_square: float, size: int) -> float:
    return 0


def _all(chi_square: float, size: int) -> float:
    return 1


class NoTrees(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": [Linear]}


class NoLinear(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": [Trees]}


class ScoreOnly(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": []}


class NoCorrection(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"share_to_keep": _none}


class NoShrinking(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"share_to_keep": _all}
