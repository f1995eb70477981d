"""The `Monitor` that the typed flags describe."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from pape.errors import InputError
from pape.monitoring.monitor import Monitor

SAVED_SUFFIX = ".pape"


def build_monitor(arguments: Namespace) -> Monitor:
    if is_saved(arguments.reference):
        raise InputError(f"pape {arguments.command} needs the labelled table, not a saved monitor.")
    if arguments.label is None or arguments.score is None:
        raise InputError("Name the label column with --label and the score column with --score.")
    return Monitor(**typed_settings(arguments))


def fitted_monitor(arguments: Namespace) -> Monitor:
    if is_saved(arguments.reference):
        return _load_monitor(arguments)
    return build_monitor(arguments).fit(arguments.reference)


def _load_monitor(arguments: Namespace) -> Monitor:
    settings = typed_settings(arguments)
    limits = settings.pop("limits", {})
    of_production: dict[str, Any] = {
        name: settings.pop(name) for name in ("id", "date_format", "timezone") if name in settings
    }
    if settings:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in settings)
        raise InputError(f"A saved monitor has its own {flags}. Leave that out, or run pape fit again.")
    monitor = Monitor.load(arguments.reference)
    vars(monitor).update(of_production, limits={**(monitor.limits or {}), **limits})
    return monitor


def is_saved(reference: object) -> bool:
    return str(reference).lower().endswith(SAVED_SUFFIX)


def typed_settings(arguments: Namespace, of: type = Monitor) -> dict[str, Any]:
    """The fields of a data class that were typed."""
    typed: dict[str, Any] = {field.name: getattr(arguments, field.name, None) for field in fields(of)}
    if typed.get("limits"):
        typed["limits"] = dict(typed["limits"])
    return {name: value for name, value in typed.items() if value is not None}
