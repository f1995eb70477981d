"""Linear models on one-hot codes."""

from typing import Any

from sklearn.linear_model import LogisticRegression, Ridge

from pape.experiments.models.monitored import Training, Untrained

# At the default of 1e-4, a solver stops wherever the processor's rounding took it: on the gas sensors, two BLAS
# kernels gave scores 0.17 apart. Set by trial, so that they agree to about 1e-9.
_TOLERANCE = 1e-10


def published(training: Training, **settings: Any) -> Untrained:
    """Numbers keep their own units, so it seldom converges."""
    return Untrained(training.encodings.one_hot(drop="first"), LogisticRegression(**settings))


def standardised(training: Training, **settings: Any) -> Untrained:
    """Solved to its optimum. Newton's method gets there in a few steps, where L-BFGS stalls."""
    model = LogisticRegression(solver="newton-cg") if training.classifies else Ridge()
    model.set_params(**{"tol": _TOLERANCE} | settings)
    return Untrained(training.encodings.one_hot(standardise=True), model)
