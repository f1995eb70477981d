"""`DoublyRobust` with one part taken out, for `experiment=ablation`."""

from typing import Any, ClassVar

from pape.estimators.doubly_robust import DoublyRobust
from pape.learners.stacking import Linear, Trees


class NoTrees(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": [Linear]}


class NoLinear(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": [Trees]}


class ScoreOnly(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"parts": []}


class NoCorrection(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"correction_size": 0}


class NoShrinking(DoublyRobust):
    _variant: ClassVar[dict[str, Any]] = {"correction_size": 1e3}
