"""Estimate a deployed model's performance while its labels are missing, few or late."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pape.comparison.comparison import Comparison
    from pape.errors import InputError
    from pape.estimators.cbpe import CBPE
    from pape.estimators.doubly_robust import DoublyRobust
    from pape.estimators.pape import PAPE
    from pape.metrics.custom import business_value, custom_metric
    from pape.monitoring import Monitor, monitor
    from pape.monitoring.history import History
    from pape.tracking.contract import check_method
    from pape.tracking.drift_prior import DriftPrior
    from pape.tracking.tracker import Tracker
    from pape.uncertainty.distribution import metric_distribution

__all__ = [
    "CBPE",
    "PAPE",
    "Comparison",
    "DoublyRobust",
    "DriftPrior",
    "History",
    "InputError",
    "Monitor",
    "Tracker",
    "business_value",
    "check_method",
    "custom_metric",
    "metric_distribution",
    "monitor",
]

# Loaded on first use, so that `pape --help` does not wait for scikit-learn.
_MODULES = {
    "CBPE": "estimators.cbpe",
    "PAPE": "estimators.pape",
    "Comparison": "comparison.comparison",
    "DoublyRobust": "estimators.doubly_robust",
    "InputError": "errors",
    "DriftPrior": "tracking.drift_prior",
    "Tracker": "tracking.tracker",
    "Monitor": "monitoring",
    "History": "monitoring.history",
    "business_value": "metrics.custom",
    "custom_metric": "metrics.custom",
    "check_method": "tracking.contract",
    "metric_distribution": "uncertainty.distribution",
    "monitor": "monitoring",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pape")
    if name not in _MODULES:
        raise AttributeError(f"module 'pape' has no attribute {name!r}")
    return getattr(import_module(f"pape.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
