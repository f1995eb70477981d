"""LightGBM, with its native categorical features."""

from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.models.monitored import Training, Untrained
from pape.learners.boosting import load_lightgbm


def family(training: Training, **settings: Any) -> Untrained:
    lightgbm, encodings = load_lightgbm(), training.encodings
    model = lightgbm.LGBMClassifier if training.classifies else lightgbm.LGBMRegressor
    estimator = model(n_jobs=1, verbosity=-1, force_row_wise=True, **settings)
    return Untrained(encodings.codes, _Categorical(estimator, np.flatnonzero(encodings.categorical).tolist()))


class _Categorical:
    """Tells `fit` which columns hold codes."""

    def __init__(self, estimator: Any, columns: list[int]) -> None:
        self._estimator, self._columns = estimator, columns

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self._estimator.fit(pd.DataFrame(X), y, categorical_feature=self._columns)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._estimator.predict_proba(pd.DataFrame(X))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._estimator.predict(pd.DataFrame(X))
