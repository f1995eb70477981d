"""XGBoost, with codes as numbers."""

from typing import Any

from pape.experiments.models.monitored import Training, Untrained


def family(training: Training, **settings: Any) -> Untrained:
    from xgboost import XGBClassifier, XGBRegressor

    model = XGBClassifier if training.classifies else XGBRegressor
    return Untrained(training.encodings.numbers, model(n_jobs=1, **settings))
