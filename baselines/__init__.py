"""Competing methods, one a file. All have the two calls of `pape.PAPE`."""

from pape.baselines.atc import ATC
from pape.baselines.average_confidence import AverageConfidence
from pape.baselines.bbse import BBSE
from pape.baselines.classwise_atc import ClasswiseATC
from pape.baselines.classwise_doc import ClasswiseDoC
from pape.baselines.cot import COT
from pape.baselines.cott import COTT
from pape.baselines.doc import DoC
from pape.baselines.importance_weighting import ImportanceWeighting
from pape.baselines.label_shift_em import LabelShiftEM
from pape.baselines.reverse_testing import ReverseTesting
from pape.baselines.test_set import TestSet

__all__ = [
    "ATC",
    "BBSE",
    "COT",
    "COTT",
    "AverageConfidence",
    "ClasswiseATC",
    "ClasswiseDoC",
    "DoC",
    "ImportanceWeighting",
    "LabelShiftEM",
    "ReverseTesting",
    "TestSet",
]
