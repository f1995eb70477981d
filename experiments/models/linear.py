"""Linear models on one-hot codes."""

from typing import Any

from sklearn.linear_model import LogisticRegression, Ridge

from pape.experiments.models.monitored import Training, Untrained


def published(training: Training, **settings: Any) -> Untrained:
    """Numbers keep their own units, so it seldom converges."""
    return Untrained(training.encodings.one_hot(drop="first"), LogisticRegression(**settings))


def standardised(training: Training, **settings: Any) -> Untrained:
    model = LogisticRegression if training.classifies else Ridge
    return Untrained(training.encodings.one_hot(standardise=True), model(**settings))
