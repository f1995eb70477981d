"""scikit-learn's random forest on one-hot codes, grown in batches of trees that workers can share."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from pape.base.arrays import Floats
from pape.experiments.models.monitored import Training, Untrained
from pape.experiments.models.tree_batches import mean_vote, tree_batches

_MAX_DENSE_COLUMNS = 150  # Trees grow faster on dense rows, until one-hot columns make those too wide.


def _batch(trees: range, classifies: bool, settings: dict[str, Any]) -> Any:
    """These trees of the whole forest. Each tree draws one seed, so those of the earlier ones are skipped."""
    rng = np.random.RandomState(settings["random_state"])
    rng.randint(np.iinfo(np.int32).max, size=trees.start)
    forest = RandomForestClassifier if classifies else RandomForestRegressor
    return forest(**settings | {"n_estimators": len(trees), "random_state": rng})


class _InBatches:
    """If the forest is used once, each batch votes and is dropped."""

    def __init__(self, training: Training, settings: dict[str, Any]) -> None:
        self._training = training
        self._settings = settings
        self._batches = tree_batches(settings)

    def fit(self, X: Any, y: np.ndarray) -> None:
        grown = (
            _batch(trees, self._training.classifies, self._settings).fit(X, y) for trees in self._batches
        )
        self._grown = grown if self._training.used_once else list(grown)

    def predict_proba(self, X: Any) -> Floats:
        return mean_vote(self._batches, (batch.predict_proba(X) for batch in self._grown))

    def predict(self, X: Any) -> Floats:
        return mean_vote(self._batches, (batch.predict(X) for batch in self._grown))


def family(training: Training, trees: range | None = None, **settings: Any) -> Untrained:
    """The whole forest, or only one batch of its `trees`."""
    one_hot = training.encodings.one_hot(drop="first")

    def encode(table: pd.DataFrame) -> Any:
        matrix = one_hot(table).astype(np.float32)
        return matrix.toarray() if matrix.shape[1] <= _MAX_DENSE_COLUMNS else matrix

    return Untrained(
        encode, _batch(trees, training.classifies, settings) if trees else _InBatches(training, settings)
    )
