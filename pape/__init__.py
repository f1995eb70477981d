"""Estimate a classifier's performance without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pape.adaptive import PAPE
    from pape.cbpe import CBPE
    from pape.contract import check_method
    from pape.distribution import metric_distribution
    from pape.doubly_robust import DoublyRobust
    from pape.errors import InputError
    from pape.metrics import business_value
    from pape.monitoring import Monitor, monitor

__all__ = [
    "CBPE",
    "PAPE",
    "DoublyRobust",
    "InputError",
    "Monitor",
    "business_value",
    "check_method",
    "metric_distribution",
    "monitor",
]

# Loaded on first use, so that `pape --help` does not wait for scikit-learn.
_MODULES = {
    "CBPE": "cbpe",
    "PAPE": "adaptive",
    "DoublyRobust": "doubly_robust",
    "InputError": "errors",
    "Monitor": "monitoring",
    "business_value": "metrics",
    "check_method": "contract",
    "metric_distribution": "distribution",
    "monitor": "monitoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pape' has no attribute {name!r}")
    return getattr(import_module(f"pape.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
