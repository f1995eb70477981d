"""Find each method's class and settings, whether it is ours or the user's."""

import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

from pape.errors import InputError
from pape.estimators import duck_typing
from pape.estimators.estimator import Estimator
from pape.experiments import fingerprints
from pape.experiments.oracles import Oracle
from pape.experiments.settings import Settings, chosen
from pape.metrics.definitions import resolve_metrics

_TARGET = "_target_"
PUBLISHED_RATIO = "boosted"


def instantiate(value: Any) -> Any:
    """Settings with a `_target_`, such as a calibrator's, become objects."""
    if isinstance(value, list):
        return [instantiate(item) for item in value]
    if not isinstance(value, dict):
        return value
    settings = {name: instantiate(item) for name, item in value.items() if name != _TARGET}
    return pkgutil.resolve_name(value[_TARGET])(**settings) if _TARGET in value else settings


def modules_in(value: Any) -> list[str]:
    """Where the `_target_`s among these settings are defined."""
    if isinstance(value, list):
        return [module for item in value for module in modules_in(item)]
    if not isinstance(value, dict):
        return []
    own = [pkgutil.resolve_name(value[_TARGET]).__module__] if _TARGET in value else []
    return own + modules_in(list(value.values()))


@dataclass(frozen=True)
class Method:
    key: str
    label: str
    origin: str
    target: str
    settings: dict[str, Any]
    metrics: list[str]
    confidence: float | None
    fingerprint: str
    density_ratio: Any
    """The model of the shared weights that it asks for, or None."""
    uses_features: bool

    def build(self, categorical: list[str], seed: int) -> Any:
        factory = pkgutil.resolve_name(self.target)
        offered = {"metrics": self.metrics, "categorical": categorical, "random_state": seed}
        if issubclass(factory, Estimator):
            # Diagnostics depend on the features alone, so the harness makes them once for all methods.
            offered |= {"confidence": self.confidence, "diagnostics": False}
        asked = {name: value for name, value in offered.items() if duck_typing.asks_for(factory, name)}
        return factory(**asked | instantiate(self.settings))


def _definition(key: str, known: dict[str, Any]) -> dict[str, Any]:
    if "." in key:  # An import path. Its settings stand under the class's name.
        return {_TARGET: key, **known.get(key.rpartition(".")[2], {})}
    choices = [name for name, definition in known.items() if _TARGET in definition]
    chosen("method", [key], choices, " Or give your own class as my_module.MyMethod.")
    return dict(known[key])


def _import_class(key: str, definition: dict[str, Any]) -> tuple[Any, list[str]]:
    try:
        factory, modules = pkgutil.resolve_name(definition[_TARGET]), modules_in(definition)
    except Exception as error:  # Importing runs the user's module, which may raise anything.
        raise InputError(
            f"Cannot import the method {key}: {type(error).__name__}: {error}. "
            "Its module must be in the working folder, or installed."
        ) from error
    if not inspect.isclass(factory) or not all(hasattr(factory, call) for call in ("fit", "estimate")):
        raise InputError(f"The method {key} must be a class with fit and estimate.")
    return factory, modules


def _resolve(key: str, run: Settings) -> Method:
    settings = _definition(key, run.method)
    factory, modules = _import_class(key, settings)
    target, label, origin = settings.pop(_TARGET), settings.pop("label", key), settings.pop("origin", "user")
    parameters = inspect.signature(factory).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        chosen(f"setting of {key},", settings, parameters)
    is_ours, is_oracle = issubclass(factory, Estimator), issubclass(factory, Oracle)
    if is_oracle and run.designs != ["synthetic"]:
        raise InputError(f"{key} is an oracle. It needs the known truth of experiment=synthetic.")
    metrics = [
        metric.name for metric in resolve_metrics(run.metrics) if not is_ours or factory.supports(metric)
    ]
    shares_weights = duck_typing.asks_for(factory.estimate, "weights") and not is_oracle
    return Method(
        key=key,
        label=label,
        origin="oracle" if is_oracle else origin,
        target=target,
        settings=settings,
        metrics=metrics,
        confidence=run.confidence,
        fingerprint=fingerprints.digest(factory.__qualname__, settings, fingerprints.of_code(*modules)),
        density_ratio=settings.get("density_ratio", PUBLISHED_RATIO) if shares_weights else None,
        uses_features=is_ours and factory.needs.features,
    )


def resolve_methods(run: Settings) -> list[Method]:
    """The run's methods, less those that offer none of its metrics."""
    names = [key.rpartition(".")[2] for key in run.methods]
    for name, definition in run.method.items():
        if not isinstance(definition, dict):
            raise InputError(f"method.{name} must hold settings, as in method.{name}.SETTING=VALUE.")
        if _TARGET not in definition:  # Otherwise a mistyped name would lose its settings silently.
            chosen("name in method.NAME.SETTING,", [name], names)
    return [method for key in dict.fromkeys(run.methods) if (method := _resolve(key, run)).metrics]
