"""The paper, and its table as published. These numbers are quoted, not computed here."""

SOURCE = "Białek, Kivimäki, Kuberski and Perrakis, NeurIPS 2025"
SCENARIOS = 959
CHUNKS = 36_675
METRICS = ["accuracy", "roc_auc", "f1"]

# NMAE and NRMSE
TABLE = {
    "Test set": {"accuracy": (1.62, 2.88), "roc_auc": (1.45, 2.30), "f1": (2.53, 8.23)},
    "Reverse testing": {"accuracy": (2.31, 5.41), "roc_auc": (1.85, 4.29), "f1": (2.06, 4.74)},
    "COT": {"accuracy": (2.10, 4.31)},
    "ATC": {"accuracy": (1.58, 2.79), "roc_auc": (1.90, 3.52), "f1": (2.97, 9.06)},
    "DoC": {"accuracy": (1.13, 1.80), "roc_auc": (1.37, 2.75), "f1": (2.56, 8.52)},
    "CBPE": {"accuracy": (1.08, 1.75), "roc_auc": (1.07, 1.68), "f1": (1.03, 2.12)},
    "Importance weighting": {"accuracy": (1.04, 1.40), "roc_auc": (1.06, 1.56), "f1": (1.07, 1.74)},
    "PAPE": {"accuracy": (0.97, 1.28), "roc_auc": (0.99, 1.45), "f1": (0.90, 1.34)},
}

CITATION = (
    "The protocol and PAPE are from Białek, Kivimäki, Kuberski and Perrakis, “Estimating Model Performance "
    "Under Covariate Shift Without Labels”, NeurIPS 2025, arXiv 2401.08348."
)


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
