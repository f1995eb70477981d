"""Competing methods, one a file. Each has the calls of `pape.PAPE` or, if it uses labels, of `pape.Tracker`."""

from pape.baselines.active_inference import ActiveInference
from pape.baselines.atc import ATC
from pape.baselines.average_confidence import AverageConfidence
from pape.baselines.bbse import BBSE
from pape.baselines.classwise_atc import ClasswiseATC
from pape.baselines.classwise_doc import ClasswiseDoC
from pape.baselines.cot import COT
from pape.baselines.cott import COTT
from pape.baselines.dle import DLE
from pape.baselines.doc import DoC
from pape.baselines.importance_weighting import ImportanceWeighting
from pape.baselines.label_shift_em import LabelShiftEM
from pape.baselines.labels_alone import LabelsAlone
from pape.baselines.latest_labelled import LatestLabelled
from pape.baselines.ppi import PPI
from pape.baselines.reverse_testing import ReverseTesting
from pape.baselines.test_set import TestSet

__all__ = [
    "ATC",
    "BBSE",
    "COT",
    "COTT",
    "DLE",
    "PPI",
    "ActiveInference",
    "AverageConfidence",
    "ClasswiseATC",
    "ClasswiseDoC",
    "DoC",
    "ImportanceWeighting",
    "LabelShiftEM",
    "LabelsAlone",
    "LatestLabelled",
    "ReverseTesting",
    "TestSet",
]
