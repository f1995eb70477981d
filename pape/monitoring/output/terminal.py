"""Results as tables and sentences in the terminal."""

from collections.abc import Iterable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pape.monitoring.summary import Summary, alert_lines, format_number, format_rows, most_telling

MOST_ROWS = 30
MOST_LINES = 12


def print_lines(lines: Iterable[object], prefix: str = "", style: str = "") -> None:
    console = _console()
    lines = list(lines)
    for line in lines[:MOST_LINES]:
        console.print(_plain(f"{prefix}{line}"), style=style, soft_wrap=True)
    if len(lines) > MOST_LINES:
        console.print(
            f"{prefix}{len(lines) - MOST_LINES:,} more; --output report.html has them all.", style=style
        )


def print_estimates(table: pd.DataFrame, summary: Summary) -> None:
    for metric, rows in table.groupby("metric", sort=False):
        title = f"{metric} by {summary.method}, {100 * summary.confidence:g}% intervals"
        if rows["reference"].nunique() == 1:
            title += f"; reference {format_number(rows['reference'].dropna().iloc[0])}"
        shown = most_telling(rows, MOST_ROWS)
        _print_table(title, format_rows(shown))
        if (shown["realized"].notna() & (shown["labelled_rows"] < shown["rows"])).any():
            print_lines(["* partly labelled"], style="dim")
        if len(shown) < len(rows):
            note = f"The latest alerts and chunks: {len(shown)} of {len(rows):,}. --output keeps them all."
            print_lines([note], style="dim")
    _console().print()
    print_lines(summary.warnings, "Warning: ", "yellow")
    if summary.shifted_features:
        shares = [f"{name} {share:.0%}" for name, share in list(summary.shifted_features.items())[:5]]
        print_lines([f"Features that shifted most: {', '.join(shares)}."])
    print_lines(summary.concept_shifts, style="bold red")
    alerts = alert_lines(table)
    print_lines(alerts, "Alert: ", "bold red")
    if not alerts:
        print_lines(["No alerts."], style="bold")


def print_backtest(scores: pd.DataFrame) -> None:
    text = scores[["metric", "method"]].assign(
        chunks=scores["chunks"].astype(str),
        error=scores["mae"].map("{:.4f}".format, na_action="ignore"),
        bias=scores["bias"].map("{:+.4f}".format, na_action="ignore"),
        coverage=scores["coverage"].map("{:.0%}".format, na_action="ignore"),
        width=scores["width"].map("{:.4f}".format, na_action="ignore"),
    )
    title = "Fitted on the first half of the reference, tested on chunks of the second"
    _print_table(title, text.astype(object).where(text.notna(), ""))
    print_lines(["error: mean absolute. test_set: the first half's value, unchanged."], style="dim")


def _print_table(title: str, text: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in text.columns:
        table.add_column(name, justify="right", no_wrap=True, max_width=28)
    for _, row in text.iterrows():
        table.add_row(*map(_plain, row), style="red" if row.get("alert") else "")
    console = _console()
    console.print()
    console.print(_plain(title), style="bold")
    console.print(table)


def _console() -> Console:
    # So wide that no digit is ever cut to fit: a table takes only the room that it needs.
    return Console(highlight=False, width=1000)


def _plain(text: str) -> Text:
    """Users' text with no markup or control characters for the terminal to act on."""
    return Text("".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text))
