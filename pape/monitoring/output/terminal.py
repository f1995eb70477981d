"""Results as tables and sentences in the terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import IO, TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pape.base.names import printable
from pape.base.spreadsheet import csv_text
from pape.comparison.verdicts import Differences
from pape.monitoring.output.chunk_names import ChunkNames
from pape.monitoring.output.comparisons import describe_difference
from pape.monitoring.output.phrases import count, number
from pape.monitoring.output.points import points_to_show, text_table
from pape.monitoring.output.report import Report, describe_source
from pape.monitoring.status import MetricSeries
from pape.monitoring.summary import Summary

if TYPE_CHECKING:
    from pape.monitoring.explanation import Explanation

MOST_ROWS = 30
MOST_LINES = 12
MOST_TABLES = 12
_STYLES = {"alert": "red", "suspect": "yellow", "cannot_tell": "yellow", "ok": ""}
_WORDY = {"segment", "status", "worst"}


def print_lines(
    lines: Iterable[object],
    prefix: str = "",
    style: str = "",
    most: int = MOST_LINES,
    file: IO[str] | None = None,
) -> None:
    console = _console(file)
    lines = list(lines)
    for line in lines[:most]:
        console.print(_plain(f"{prefix}{line}"), style=style, soft_wrap=True)
    if len(lines) > most:
        console.print(f"{prefix}{len(lines) - most:,} more; --output report.html has them.", style=style)


def print_csv(table: pd.DataFrame) -> None:
    """A pipe gets the cells as they are."""
    text = csv_text(table)
    print(printable(text, keep="\n") if sys.stdout.isatty() else text, end="")


def print_estimates(table: pd.DataFrame, summary: Summary) -> None:
    report = Report(table, summary)
    if "segment" in table:
        title = f"{count(len(report.segments), 'segment')}, worst first, by {summary.method}"
        print_table(title, report.segment_table()[:MOST_ROWS], [one.state for one in report.segments])
    if len(report.series) <= MOST_TABLES or "segment" not in table:
        for series in report.series:
            _print_series(series, report.names, summary)
    _print_report(report)


def print_verdict(table: pd.DataFrame, summary: Summary) -> None:
    """The verdict and its grounds, without the tables."""
    _print_report(Report(table, summary))


def print_explanation(explanation: "Explanation") -> None:
    console = _console()
    for line in explanation.lines():
        # A terminal that has no arrow gets its nearest spelling.
        text = line if console.encoding.startswith("utf") else line.replace("→", "->")
        console.print(_plain(text), style="" if line.startswith(" ") else "bold", soft_wrap=True)


def print_differences(differences: Differences, old: str, new: str, confidence: float) -> None:
    rows = f"{count(differences.rows, 'row')} with {count(differences.labelled_rows, 'label')}"
    print_lines([f"{new!r} minus {old!r}, on {rows}, with {100 * confidence:g}% intervals:"], style="bold")
    lines = [describe_difference(*one, bool(differences.labelled_rows)) for one in differences.items()]
    print_lines(lines, most=len(lines))


def _print_series(series: MetricSeries, names: ChunkNames, summary: Summary) -> None:
    where = "" if series.segment is None else f" in segment {series.segment!r}"
    title = f"{series.metric}{where} by {summary.method}, {100 * summary.confidence:g}% intervals"
    if len(references := {number(point.reference) for point in series.points} - {""}) == 1:
        title += f"; reference {references.pop()}"
    shown = points_to_show(series, MOST_ROWS)
    text = text_table(shown, names).drop(columns="moved most", errors="ignore")
    print_table(title, text, [point.state for point in shown])
    if any(cell.endswith("*") for cell in text.get("realized", [])):
        note = "* of the labelled rows alone. If they were chosen, they are hard ones: go by the estimate."
        print_lines([note], style="dim")
    if len(shown) < len(series.points):
        note = f"The latest alerts and chunks: {len(shown)} of {len(series.points):,}. --output has all."
        print_lines([note], style="dim")


def _print_report(report: Report) -> None:
    """The verdict comes last, where the eye lands."""
    summary = report.summary
    _console().print()
    print_lines([f"Data from {describe_source(report.production)}."], style="dim")
    print_lines(report.notices("note"), "Note: ", "dim", most=4)
    if summary.shifted_features:
        shares = [f"{name} {share:.0%}" for name, share in list(summary.shifted_features.items())[:5]]
        print_lines([f"Features that shifted most: {', '.join(shares)}."], style="dim")
    print_lines([*report.notices("warning"), *report.suspects()], "Warning: ", "yellow")
    print_lines(map(report.concept_shift, summary.concept_shifts), style="bold red")
    print_lines([report.describe(one) for one in report.incidents if one.recovery], "Past alert: ", most=6)
    print_lines([report.describe(one) for one in report.incidents if not one.recovery], "Alert: ", "bold red")
    print_lines(report.withdrawn_alerts())
    print_lines(summary.models, most=len(summary.models))
    if not report.incidents:
        print_lines(["No alerts."])
    _console().print()
    print_lines([f"{report.headline}. {report.grounds}"], style=f"bold {_STYLES[report.status]}")
    print_lines(report.trust())


def print_backtest(scores: pd.DataFrame) -> None:
    def amounts(column: str, sign: str = "") -> pd.Series:
        def written(value: float) -> str:
            return f"{value:{sign}.4f}" if 0.001 <= abs(value) < 1e6 else f"{value:{sign}.3g}"

        return scores[column].map(written, na_action="ignore")

    text = scores[["metric", "method"]].assign(
        chunks=scores["chunks"].astype(str),
        error=amounts("mae"),
        bias=amounts("bias", "+"),
        coverage=scores["coverage"].map("{:.0%}".format, na_action="ignore"),
        width=amounts("width"),
    )
    title = "Fitted on the first half of the reference, tested on chunks of the second"
    print_table(title, text.astype(object).where(text.notna(), ""))
    notes = ["error: mean absolute. test_set: the first half's value, unchanged."]
    if scores["budget"].gt(0).any():
        notes.append("tracker+N: the tracker with N chosen labels a chunk.")
    print_lines(notes, style="dim")


def print_table(title: str, text: pd.DataFrame, states: Sequence[str] = ()) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in text:
        table.add_column(name, justify="left" if name in _WORDY else "right", no_wrap=True, max_width=90)
    for place, cells in enumerate(text.itertuples(index=False)):
        table.add_row(*map(_plain, cells), style=_STYLES.get(states[place], "dim") if states else "")
    console = _console()
    console.print()
    console.print(_plain(title), style="bold")
    console.print(table)


def _console(file: IO[str] | None = None) -> Console:
    # So wide that no digit is ever cut to fit: a table takes only the room that it needs.
    return Console(file=file, highlight=False, width=1000)


def _plain(text: str) -> Text:
    """Users' text with no markup or control characters for the terminal to act on."""
    return Text(printable(text))
