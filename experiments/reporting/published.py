"""The table as published in arXiv 2401.08348. These numbers are quoted, not computed here."""

SOURCE = "Białek, Kivimäki, Kuberski and Perrakis, NeurIPS 2025"
SCENARIOS = 959
CHUNKS = 36_675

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
