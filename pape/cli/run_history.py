"""What `pape init`, `update`, `choose`, `explain`, `remove` and `report` do with their parsed arguments."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from pape.base.spreadsheet import escape_formula
from pape.cli.monitors import build_monitor
from pape.cli.outputs import check_outputs, confirm, exit_status
from pape.monitoring.checks import DATA_FAULTS
from pape.monitoring.history import History, Update
from pape.monitoring.output import terminal
from pape.monitoring.output.chunk_names import span_of_periods
from pape.monitoring.output.export import REPORT_SUFFIXES, TABLE_SUFFIXES, write_outputs
from pape.monitoring.output.phrases import count

_ESCAPED_IDS = (
    "Ids that a spreadsheet would run as formulas got a leading apostrophe: {:,}. pape update takes them so. "
    "To join them with your own rows, write a .parquet file."
)


def init(arguments: Namespace) -> int:
    arguments.method = arguments.method or "tracker"
    history = History.init(
        arguments.history,
        arguments.reference,
        period=arguments.period,
        **vars(build_monitor(arguments)),
    )
    terminal.print_lines(history.notes, most=100)
    terminal.print_lines([f"Started {history.path}. Add rows and labels with pape update."])
    return 0


def update(arguments: Namespace) -> int:
    check_outputs(arguments.output, REPORT_SUFFIXES, [*arguments.rows, *(arguments.labels or [])])
    with History(arguments.history).updating(
        arguments.rows,
        arguments.labels,
        labels_mature_after=arguments.labels_mature_after,
        date_format=arguments.date_format,
        as_of=arguments.as_of,
        output=arguments.output,
    ) as done:
        status = _announce(done, arguments)
        sys.stdout.flush()
    return status


def _announce(done: Update, arguments: Namespace) -> int:
    changed = "No estimate changed."
    if done.periods:
        changed = f"Estimated {count(len(done.periods), 'period')}: {span_of_periods(done.periods)}."
    terminal.print_lines([f"Added {count(done.rows, 'row')} and {count(done.labels, 'label')}. {changed}"])
    if done.estimates is None:
        terminal.print_lines([*done.faults, "There are no rows yet, and so no estimates or outputs."])
    else:
        terminal.print_verdict(done.estimates, done.estimates.summary)
        confirm(arguments.output)
    terminal.print_lines(done.new_alerts, style="bold red", most=len(done.new_alerts))
    reasons: dict[str, Sequence[str]] = {
        "new-alert": done.new_alerts,
        "cannot-tell": ["The latest complete period cannot be judged."] * done.cannot_tell,
        "data": [fault for fault in done.faults if fault.code in DATA_FAULTS],
    }
    return exit_status(reasons, arguments.fail_on)


def choose(arguments: Namespace) -> int:
    check_outputs(arguments.output, TABLE_SUFFIXES, [])
    chosen = History(arguments.history).choose(
        arguments.budget, arguments.period, width=arguments.width, among=arguments.among
    )
    why_none = "all have labels." if arguments.width is None else "the intervals are narrow enough."
    is_text = not arguments.output or any(
        path.suffix.lower() in (".csv", ".tsv") for path in arguments.output
    )
    if is_text and (escaped := sum(escape_formula(key) != key for key in chosen.iloc[:, 0])):
        print(_ESCAPED_IDS.format(escaped), file=sys.stderr)
    if not arguments.output:
        terminal.print_csv(chosen)
        if chosen.empty:
            print(f"Chose no rows: {why_none}", file=sys.stderr)
        return 0
    write_outputs(chosen, arguments.output)
    confirm(arguments.output)
    advice = "Add the label's column, and give the file to pape update --labels."
    terminal.print_lines(
        [f"Chose {count(len(chosen), 'row')}. {advice if len(chosen) else why_none.capitalize()}"]
    )
    return 0


def explain(arguments: Namespace) -> int:
    check_outputs(arguments.output, TABLE_SUFFIXES, [])
    history = History(arguments.history)
    explanation = history.explain(arguments.period, segments=arguments.segment, metrics=arguments.metrics)
    write_outputs(explanation.table, arguments.output)
    terminal.print_explanation(explanation)
    confirm(arguments.output)
    return 0


def remove(arguments: Namespace) -> int:
    removed = History(arguments.history).remove(arguments.period)
    terminal.print_lines(
        [f"Removed {count(removed, 'row')}. Mend their file, or the next update adds them again."]
    )
    return 0


def report(arguments: Namespace) -> int:
    check_outputs(arguments.output, TABLE_SUFFIXES if arguments.revisions else REPORT_SUFFIXES, [])
    history = History(arguments.history)
    if not arguments.revisions:
        estimates = history.report(arguments.output)
        terminal.print_estimates(estimates, estimates.summary)
    elif arguments.output:
        write_outputs(history.revisions(), arguments.output)
    else:
        terminal.print_csv(history.revisions())
    confirm(arguments.output)
    return 0
