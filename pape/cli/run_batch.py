"""What `pape estimate`, `fit` and `backtest` do with their parsed arguments."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from pape.base.atomic import require_writable
from pape.cli.flags import CONDITION_STATUS
from pape.errors import InputError
from pape.monitoring.api import Monitor
from pape.monitoring.estimates import Estimates
from pape.monitoring.notices import DATA_FAULTS
from pape.monitoring.output import terminal
from pape.monitoring.output.export import REPORT_SUFFIXES, TABLE_SUFFIXES, check_output, write_outputs
from pape.tables.sources import files_of

SAVED_SUFFIX = ".pape"


def estimate(arguments: Namespace) -> int:
    sources = [arguments.reference, *arguments.production, *(arguments.labels or [])]
    check_outputs(arguments.output, REPORT_SUFFIXES, sources)
    saved = _is_saved(arguments.reference)
    monitor = _load(arguments) if saved else build_monitor(arguments).fit(arguments.reference)
    terminal.print_lines(monitor.reference_.notes)
    estimates = monitor.estimate(
        arguments.production,
        chunk_size=arguments.chunk_size,
        chunks=arguments.chunks,
        period=arguments.period,
        date_format=arguments.date_format,
        labels=arguments.labels,
    )
    write_outputs(estimates, arguments.output, estimates.summary)
    terminal.print_lines(estimates.summary.notes[len(monitor.reference_.notes) :])
    terminal.print_estimates(estimates, estimates.summary)
    confirm(arguments.output)
    met = [
        condition
        for condition, holds in _conditions(estimates).items()
        if holds and condition in arguments.fail_on
    ]
    terminal.print_lines([f"Failing on {', '.join(met)}."] if met else [])
    return CONDITION_STATUS if met else 0


def _conditions(estimates: Estimates) -> dict[str, bool]:
    """A single run remembers no earlier one, so an alert is new if it is in a segment's latest chunk."""
    summary, status = estimates.summary, estimates["status"]
    latest = estimates.groupby("segment")["status"].last() if "segment" in estimates else status[-1:]
    found = [*summary.faults, *(topic.latest for topic in summary.topics)]
    return {
        "alert": (status == "alert").any(),
        "new-alert": (latest == "alert").any(),
        "cannot-tell": (status == "cannot_tell").any(),
        "data": any(notice.code in DATA_FAULTS for notice in found),
    }


def fit(arguments: Namespace) -> int:
    check_outputs(arguments.output, [SAVED_SUFFIX], [arguments.reference])
    monitor = build_monitor(arguments).fit(arguments.reference)
    terminal.print_lines(monitor.notes_)
    terminal.print_lines(monitor.assessor().training_notes())
    for path in arguments.output:
        monitor.save(path)
    confirm(arguments.output)
    return 0


def backtest(arguments: Namespace) -> int:
    check_outputs(arguments.output, TABLE_SUFFIXES, [arguments.reference])
    scores = build_monitor(arguments).backtest(
        arguments.reference,
        chunk_size=arguments.chunk_size,
        methods=arguments.methods,
        budgets=arguments.budgets,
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
    if _is_saved(arguments.reference):
        raise InputError(f"pape {arguments.command} needs the labelled table, not a saved monitor.")
    if arguments.label is None or arguments.score is None:
        raise InputError("Name the label column with --label and the score column with --score.")
    return Monitor(**_settings(arguments))


def _load(arguments: Namespace) -> Monitor:
    settings = _settings(arguments)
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


def _is_saved(reference: object) -> bool:
    return str(reference).lower().endswith(SAVED_SUFFIX)


def check_outputs(outputs: list[Path], suffixes: Collection[str], sources: Iterable[Any]) -> None:
    """Before the work, so that none is wasted."""
    inputs = [file for source in sources for file in files_of(source) if file.exists()] if outputs else []
    for path in outputs:
        check_output(path, suffixes)
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input, and would be overwritten. Give --output another name.")
        require_writable(path)


def confirm(paths: list[Path]) -> None:
    terminal.print_lines(f"Wrote {path}" for path in paths)
