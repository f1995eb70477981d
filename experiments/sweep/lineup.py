"""Find each method's class and settings, whether it is ours or the user's."""

import inspect
from typing import Any

from pape.errors import InputError
from pape.estimators.needs import Needs, needs_of
from pape.experiments import fingerprints
from pape.experiments.settings import Settings, chosen
from pape.experiments.stages.entrant import Entrant, takes_any_keyword
from pape.experiments.targets import TARGET, code_in, files_in, resolve

_PUBLISHED_RATIO = "boosted"


def short_name(key: str) -> str:
    """The settings of an import path stand under its class's name."""
    return key.rpartition(".")[2]


def fingerprint_of(settings: Any, what: str, *code: str) -> str:
    """Covers the settings, and the code and the files that they name."""
    files = [fingerprints.of_path(path) for path in files_in(settings)]
    return fingerprints.digest(settings, fingerprints.of_code(*code, *code_in(settings, what)), files)


def require_known_names(group: str, definitions: dict[str, Any], known: list[str]) -> None:
    """Otherwise a mistyped name would lose its settings silently."""
    for name, definition in definitions.items():
        if not isinstance(definition, dict):
            raise InputError(f"{group}.{name} must hold settings, as in {group}.{name}.SETTING=VALUE.")
        if TARGET not in definition:
            chosen(f"name in {group}.NAME.SETTING,", [name], dict.fromkeys(map(short_name, known)))


def _definition(key: str, known: dict[str, Any]) -> dict[str, Any]:
    if "." in key:
        return {TARGET: key, **known.get(short_name(key), {})}
    choices = [name for name, definition in known.items() if TARGET in definition]
    chosen("method", [key], choices, " Or give your own class as my_module.MyMethod.")
    return dict(known[key])


def _shared_ratio(factory: Any, settings: dict[str, Any], needs: Needs) -> Any:
    """A user's class that has a density ratio of its own gets no shared weights, unless it must have some."""
    weights = inspect.signature(factory.estimate).parameters.get("weights")
    if not needs.weights or needs.truth or needs.labels or not weights:
        return None
    declared = inspect.signature(factory).parameters.get("density_ratio")
    has_its_own = declared or hasattr(factory, "density_ratio")
    if has_its_own and weights.default is not weights.empty and not factory.__module__.startswith("pape."):
        return None
    default = declared.default if declared and isinstance(declared.default, str) else _PUBLISHED_RATIO
    return settings.get("density_ratio", default)


def _resolve(key: str, run: Settings) -> Entrant:
    settings = _definition(key, run.method)
    label, origin = settings.pop("label", key), settings.pop("origin", "user")
    factory = resolve(settings[TARGET], "the method")
    if not inspect.isclass(factory) or not all(hasattr(factory, call) for call in ("fit", "estimate")):
        raise InputError(f"The method {key} must be a class with fit and estimate.")
    fingerprint, target = fingerprint_of(settings, f"a setting of {key},"), settings.pop(TARGET)
    if not takes_any_keyword(factory):
        chosen(f"setting of {key},", settings, inspect.signature(factory).parameters)
    needs = needs_of(factory)
    return Entrant(
        key=key,
        label=label,
        origin="oracle" if needs.truth else origin,
        target=target,
        settings=settings,
        confidence=run.confidence,
        fingerprint=fingerprint,
        needs=needs,
        density_ratio=_shared_ratio(factory, settings, needs),
    )


def resolve_methods(keys: list[str], run: Settings) -> list[Entrant]:
    require_known_names("method", run.method, keys)
    return [_resolve(key, run) for key in dict.fromkeys(keys)]
