"""What `pape estimate`, `fit` and `backtest` do with their parsed arguments."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from pape.cli.flags import CONDITION_STATUS
from pape.errors import InputError
from pape.monitoring.api import Monitor
from pape.monitoring.output import terminal
from pape.monitoring.output.export import REPORT_SUFFIXES, TABLE_SUFFIXES, check_output, write_outputs

SAVED_SUFFIX = ".pape"


def estimate(arguments: Namespace) -> int:
    check_outputs(arguments.output, REPORT_SUFFIXES, [arguments.reference, arguments.production])
    if arguments.reference.suffix.lower() == SAVED_SUFFIX:
        monitor = _load(arguments)
    else:
        monitor = build_monitor(arguments).fit(arguments.reference)
    terminal.print_lines(monitor.notes_)
    estimates = monitor.estimate(
        arguments.production,
        chunk_size=arguments.chunk_size,
        chunks=arguments.chunks,
        period=arguments.period,
        date_format=arguments.date_format,
    )
    write_outputs(estimates, arguments.output, estimates.summary)
    terminal.print_estimates(estimates, estimates.summary)
    confirm(arguments.output)
    alerted = (estimates["alert"] | estimates["realized_alert"]).any()
    return CONDITION_STATUS if arguments.fail_on_alert and alerted else 0


def fit(arguments: Namespace) -> int:
    check_outputs(arguments.output, [SAVED_SUFFIX], [arguments.reference])
    monitor = build_monitor(arguments).fit(arguments.reference)
    terminal.print_lines(monitor.notes_)
    for path in arguments.output:
        monitor.save(path)
    confirm(arguments.output)
    return 0


def backtest(arguments: Namespace) -> int:
    check_outputs(arguments.output, TABLE_SUFFIXES, [arguments.reference])
    scores = build_monitor(arguments).backtest(
        arguments.reference, chunk_size=arguments.chunk_size, methods=arguments.methods
    )
    write_outputs(scores, arguments.output)
    terminal.print_lines(scores.attrs["notes"])
    terminal.print_backtest(scores)
    confirm(arguments.output)
    return 0


def _settings(arguments: Namespace) -> dict[str, Any]:
    """The `Monitor` settings that were typed."""
    typed = {field.name: getattr(arguments, field.name, None) for field in fields(Monitor)}
    if typed["limits"]:
        typed["limits"] = dict(typed["limits"])
    return {name: value for name, value in typed.items() if value is not None}


def build_monitor(arguments: Namespace) -> Monitor:
    if arguments.reference.suffix.lower() == SAVED_SUFFIX:
        raise InputError(f"pape {arguments.command} needs the labelled table, not a saved monitor.")
    if arguments.label is None or arguments.score is None:
        raise InputError("Name the label column with --label and the score column with --score.")
    return Monitor(**_settings(arguments))


def _load(arguments: Namespace) -> Monitor:
    settings = _settings(arguments)
    limits = settings.pop("limits", {})
    if settings:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in settings)
        raise InputError(f"A saved monitor has its own {flags}. Leave that out, or run pape fit again.")
    monitor = Monitor.load(arguments.reference)
    monitor.limits = {**(monitor.limits or {}), **limits}
    return monitor


def check_outputs(outputs: list[Path], suffixes: Collection[str], inputs: list[Path]) -> None:
    for path in outputs:
        check_output(path, suffixes)
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Give --output another name.")


def confirm(paths: list[Path]) -> None:
    terminal.print_lines(f"Wrote {path}" for path in paths)
