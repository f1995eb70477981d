"""The estimators that monitoring offers, fed with clean rows."""

from collections.abc import Sequence

import pandas as pd

import pape
from pape.base.names import fold, suggestion
from pape.errors import InputError
from pape.estimators.result import Result
from pape.metrics.definitions import Metric
from pape.monitoring.schema import Schema

# Class names, so that only the chosen method's libraries have to load.
METHODS = {"doubly_robust": "DoublyRobust", "pape": "PAPE", "cbpe": "CBPE"}
DEFAULT_METHOD = "doubly_robust"


def method_key(name: str) -> str:
    key = fold(str(name)).replace("-", "_")
    if key not in METHODS:
        raise InputError(f"Unknown method {name!r}. {suggestion(str(name), list(METHODS))}")
    return key


def uses_features(key: str) -> bool:
    return key != "cbpe"


class FittedMethod:
    def __init__(
        self,
        key: str,
        schema: Schema,
        reference: pd.DataFrame,
        metrics: Sequence[Metric],
        confidence: float,
        random_state: int,
    ) -> None:
        self._schema = schema
        self._estimator = getattr(pape, METHODS[key])(
            metrics, categorical=list(schema.categorical), confidence=confidence, random_state=random_state
        )
        labels = reference["label"].to_numpy(dtype=bool)
        self._estimator.fit(schema.feature_frame(reference), labels, *_outputs(reference))

    def estimate(self, rows: pd.DataFrame) -> Result:
        """Only the features, scores and predictions of `rows` reach the estimator."""
        return self._estimator.estimate(self._schema.feature_frame(rows), *_outputs(rows))


def _outputs(rows: pd.DataFrame) -> tuple:
    return rows["score"].to_numpy(), rows["prediction"].to_numpy()
