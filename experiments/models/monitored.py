"""The monitored models, encoded as published. Each trains on some rows and scores the others."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from pape.base.arrays import Bools, Floats
from pape.experiments.models.ft_transformer import FTTransformerClassifier
from pape.learners.boosting import load_lightgbm
from pape.tables.coding import FeatureCoding

_MAX_DENSE_COLUMNS = 150  # Trees grow faster on dense rows, until one-hot columns make those too wide.
_TREES_AT_ONCE = 10  # A hundred full-depth trees on California would take 2 GB.


class _Encodings:
    def __init__(self, train: pd.DataFrame, others: pd.DataFrame, categorical: list[str]) -> None:
        self._tables = train, others
        self._coding = FeatureCoding.learn(train, categorical)
        self.categorical = self._coding.categorical

    def codes(self) -> list[Floats]:
        """Levels that training never saw are missing."""
        n_levels = np.where(self.categorical, [len(levels) for levels in self._coding.levels], np.inf)
        return [np.where(codes < n_levels, codes, np.nan) for codes in map(self._coding.encode, self._tables)]

    def numbers(self) -> list[Floats]:
        """Numeric codes as they are."""
        matrices = self.codes()
        for matrix, table in zip(matrices, self._tables, strict=True):
            is_number = table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(dtype=bool)
            matrix[:, is_number & self.categorical] = table.loc[:, is_number & self.categorical]
        return matrices

    def one_hot(self) -> list[sparse.csr_matrix]:
        matrices = self.codes()
        steps = [
            (self.categorical, OneHotEncoder(drop="first", handle_unknown="ignore")),
            (~self.categorical, SimpleImputer(keep_empty_features=True)),
        ]
        fitted = [(columns, step.fit(matrices[0][:, columns])) for columns, step in steps if columns.any()]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found unknown categories")
            return [
                sparse.hstack(
                    [sparse.csr_matrix(step.transform(m[:, columns])) for columns, step in fitted], "csr"
                )
                for m in matrices
            ]


def _logistic_regression(data: _Encodings, labels: Bools, **settings: Any) -> Floats:
    train, others = data.one_hot()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The published model stops early too.
        return LogisticRegression(**settings).fit(train, labels).predict_proba(others)[:, 1]


def _random_forest(
    data: _Encodings, labels: Bools, random_state: int, n_estimators: int = 100, **settings: Any
) -> Floats:
    train, others = (matrix.astype(np.float32) for matrix in data.one_hot())
    if train.shape[1] <= _MAX_DENSE_COLUMNS:
        train, others = train.toarray(order="F"), others.toarray()
    rng, votes = np.random.RandomState(random_state), np.zeros(others.shape[0])
    for grown in range(0, n_estimators, _TREES_AT_ONCE):
        n_trees = min(_TREES_AT_ONCE, n_estimators - grown)
        forest = RandomForestClassifier(n_trees, random_state=rng, **settings).fit(train, labels)
        votes += n_trees * forest.predict_proba(others)[:, 1]
    return (votes / n_estimators).round(12)  # Rounding error must not break ties.


def _lightgbm(data: _Encodings, labels: Bools, **settings: Any) -> Floats:
    train, others = data.codes()
    model = load_lightgbm().LGBMClassifier(n_jobs=1, verbosity=-1, force_row_wise=True, **settings)
    model.fit(train, labels, categorical_feature=np.flatnonzero(data.categorical).tolist())
    return model.booster_.predict(others, num_threads=1)


def _xgboost(data: _Encodings, labels: Bools, **settings: Any) -> Floats:
    from xgboost import XGBClassifier

    train, others = data.numbers()
    return XGBClassifier(n_jobs=1, **settings).fit(train, labels).predict_proba(others)[:, 1]


def _ft_transformer(data: _Encodings, labels: Bools, **settings: Any) -> Floats:
    train, others = data.codes()
    model = FTTransformerClassifier(data.categorical.tolist(), **settings)
    return model.fit(train, labels.astype(int)).predict_proba(others)[:, 1]


MODELS: dict[str, Callable[..., Floats]] = {
    "logistic_regression": _logistic_regression,
    "random_forest": _random_forest,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "ft_transformer": _ft_transformer,
}


def train_and_score(
    model: str,
    settings: dict[str, Any],
    train: pd.DataFrame,
    labels: Bools,
    others: pd.DataFrame,
    categorical: list[str],
) -> Floats:
    # Census rows often repeat, so each distinct one is scored once.
    group = others.groupby(list(others.columns), dropna=False, observed=True).ngroup().to_numpy()
    _, first, position = np.unique(group, return_index=True, return_inverse=True)
    scores = MODELS[model](_Encodings(train, others.iloc[first], categorical), labels, **settings)
    return np.asarray(scores, dtype=float)[position]
