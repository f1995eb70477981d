"""The paper, and its results as published. These numbers are quoted, not computed here."""

from collections.abc import Mapping
from typing import Any

SOURCE = "Białek, Kivimäki, Kuberski and Perrakis, NeurIPS 2025"
SCENARIOS = 959
DATASETS = 201
MODELS = 5
CHUNKS = 36_675
METRICS = ["accuracy", "roc_auc", "f1"]

NAMES = {
    "test_set": "Test set",
    "reverse_testing": "Reverse testing",
    "reverse_testing_uncorrected": "Reverse testing, uncorrected",
    "cot": "COT",
    "atc": "ATC",
    "doc": "DoC",
    "cbpe": "CBPE",
    "importance_weighting": "Importance weighting",
    "pape": "PAPE",
}
# NMAE and NRMSE
TABLE = {
    "test_set": {"accuracy": (1.62, 2.88), "roc_auc": (1.45, 2.30), "f1": (2.53, 8.23)},
    "reverse_testing": {"accuracy": (2.31, 5.41), "roc_auc": (1.85, 4.29), "f1": (2.06, 4.74)},
    "cot": {"accuracy": (2.10, 4.31)},
    "atc": {"accuracy": (1.58, 2.79), "roc_auc": (1.90, 3.52), "f1": (2.97, 9.06)},
    "doc": {"accuracy": (1.13, 1.80), "roc_auc": (1.37, 2.75), "f1": (2.56, 8.52)},
    "cbpe": {"accuracy": (1.08, 1.75), "roc_auc": (1.07, 1.68), "f1": (1.03, 2.12)},
    "importance_weighting": {"accuracy": (1.04, 1.40), "roc_auc": (1.06, 1.56), "f1": (1.07, 1.74)},
    "pape": {"accuracy": (0.97, 1.28), "roc_auc": (0.99, 1.45), "f1": (0.90, 1.34)},
}
# what figures 1 and 3 show
FIGURE_TASKS = {1: "income", 3: "employment"}
FIGURE_STATE, FIGURE_MODEL, FIGURE_METRIC = "CA", "lightgbm", "roc_auc"
FIGURE_3_SIZES = [100, 200, 500, 1_000, 2_000, 5_000]
FIGURE_3_STEP = 1_000
# MAE at each of those sizes
FIGURE_3 = {
    "test_set": (0.0268, 0.0185, 0.0113, 0.0082, 0.0061, 0.0044),
    "reverse_testing_uncorrected": (0.0876, 0.0606, 0.0428, 0.0372, 0.0311, 0.0244),
    "atc": (0.0338, 0.0239, 0.0156, 0.0121, 0.0094, 0.0069),
    "doc": (0.0265, 0.0188, 0.0125, 0.0097, 0.0072, 0.0057),
    "cbpe": (0.0247, 0.0169, 0.0101, 0.0071, 0.0051, 0.0034),
    "importance_weighting": (0.0627, 0.0334, 0.0113, 0.0074, 0.0054, 0.0037),
    "pape": (0.0257, 0.0179, 0.0104, 0.0073, 0.0053, 0.0037),
}
FIGURE_3_SOURCE = f"Published values are not from this run, but from the stored results of {SOURCE}."
_PROTOCOL: dict[str, Any] = {
    "designs": ["years"],
    "years": {"train": 2015, "reference": 2016, "production": [2017, 2018]},
    "chunks": {"sizes": [2000], "step": None, "min_reference": 3, "se_samples": 500},
    "shuffle_production": False,
    "group_quarters": True,
    "aggregation": "mean",
}

CITATION = (
    "The protocol and PAPE are from Białek, Kivimäki, Kuberski and Perrakis, “Estimating Model Performance "
    "Under Covariate Shift Without Labels”, NeurIPS 2025, arXiv 2401.08348."
)


def departures(config: Mapping[str, Any]) -> list[str]:
    """The settings of a run, or of any that was merged into it, that differ from the paper's protocol."""
    if "merged" in config:
        return list(dict.fromkeys(key for each in config["merged"] for key in departures(each)))
    return [key for key, value in _PROTOCOL.items() if config.get(key, value) != value]


def bibtex(version: str) -> str:
    return rf"""@inproceedings{{bialek2025estimating,
  title = {{Estimating Model Performance Under Covariate Shift Without Labels}},
  author = {{Bia{{\l}}ek, Jakub and Kivim{{\"a}}ki, Juhani and Kuberski, Wojtek and Perrakis, Nikolaos}},
  booktitle = {{Advances in Neural Information Processing Systems}},
  year = {{2025}},
  note = {{arXiv:2401.08348}}
}}

@misc{{pape,
  title = {{pape: estimating a deployed model's performance while its labels are missing, few or late}},
  author = {{{{The pape authors}}}},
  year = {{2026}},
  note = {{Software, version {version}}}
}}
"""
