"""What `pape estimate`, `fit` and `backtest` do with their parsed arguments."""

from argparse import Namespace

from pape.cli.monitors import SAVED_SUFFIX, build_monitor, fitted_monitor
from pape.cli.outputs import check_outputs, confirm, exit_status
from pape.monitoring.checks import DATA_FAULTS
from pape.monitoring.estimates import Estimates
from pape.monitoring.output import terminal
from pape.monitoring.output.export import REPORT_SUFFIXES, TABLE_SUFFIXES, write_outputs


def estimate(arguments: Namespace) -> int:
    sources = [arguments.reference, *arguments.production, *(arguments.labels or [])]
    check_outputs(arguments.output, REPORT_SUFFIXES, sources)
    monitor = fitted_monitor(arguments)
    terminal.print_lines(monitor.reference_.notes)
    estimates = monitor.estimate(
        arguments.production,
        chunk_size=arguments.chunk_size,
        chunks=arguments.chunks,
        period=arguments.period,
        date_format=arguments.date_format,
        labels=arguments.labels,
        as_of=arguments.as_of,
    )
    write_outputs(estimates, arguments.output, estimates.summary)
    terminal.print_lines(estimates.summary.notes[len(monitor.reference_.notes) :])
    terminal.print_estimates(estimates, estimates.summary)
    confirm(arguments.output)
    return exit_status(_reasons(estimates), arguments.fail_on)


def _reasons(estimates: Estimates) -> dict[str, list[str]]:
    """A single run remembers no earlier one, so any incident that is ongoing is new."""
    summary = estimates.summary
    verdict = summary.health(estimates).verdict.status
    statuses = {verdict, *estimates["status"]}
    found = [*summary.faults, *(topic.latest for topic in summary.topics)]
    return {
        "alert": ["A chunk is past its limit."] * ("alert" in statuses),
        "new-alert": ["A metric is past its limit now."] * (verdict == "alert"),
        "cannot-tell": ["A chunk cannot be judged."] * ("cannot_tell" in statuses),
        "data": [notice for notice in found if notice.code in DATA_FAULTS],
    }


def fit(arguments: Namespace) -> int:
    check_outputs(arguments.output, [SAVED_SUFFIX], [arguments.reference])
    monitor = build_monitor(arguments).fit(arguments.reference)
    terminal.print_lines(monitor.notes_)
    terminal.print_lines(monitor.fitted_reference().training_notes())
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
