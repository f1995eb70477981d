"""Tables with one row for each method."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from pape.experiments.reporting import cells, published
from pape.experiments.reporting.findings import Findings, counted
from pape.experiments.reporting.scoring import metric_label
from pape.experiments.reporting.summary import ALERT_DROP
from pape.experiments.reporting.table import Table


def method_table(
    findings: Findings,
    title: str,
    columns: dict[str, dict[str, str]],
    notes: list[str],
    methods: list[str] | None = None,
    label: Callable[[str], str] | None = None,
) -> Table:
    """Lay out `columns`, each a cell by method. Empty columns go, as do empty rows not in `methods`."""
    columns = {heading: column for heading, column in columns.items() if any(column.values())}
    if methods is None:
        methods = [key for key in findings.methods if any(column.get(key) for column in columns.values())]
    rows = {
        method: [(label or findings.label)(method), *(column.get(method, "") for column in columns.values())]
        for method in methods
    }
    return Table(
        title,
        ["Method", *columns],
        rows=[row for method, row in rows.items() if not findings.is_oracle(method)],
        rows_apart=[row for method, row in rows.items() if findings.is_oracle(method)],
        notes=[findings.run.data_note, *notes, *findings.notes_on(methods)],
    )


def column_of(table: pd.DataFrame, cell: Callable[[Any], str]) -> dict[str, str]:
    return {row.method: cell(row) for row in table.itertuples()}


def _per_metric(findings: Findings, table: pd.DataFrame, **kinds: Callable[[Any], str]) -> dict[str, dict]:
    return {
        f"{metric_label(metric)} {kind}": column_of(table[table["metric"] == metric], cell)
        for metric in findings.metrics
        for kind, cell in kinds.items()
    }


def main_table(findings: Findings) -> Table:
    """The paper's table, with the coverage of the intervals and, if the run asks, the published numbers."""
    with_published = findings.run.manifest.get("published_table", False)
    columns = {}
    for metric in findings.metrics:
        columns[metric_label(metric)] = column_of(
            findings.summary[findings.summary["metric"] == metric],
            lambda row: "no answer" if row.missing_share == 1 else f"{row.nmae:.2f} / {row.nrmse:.2f}",
        )
    coverage = findings.summary.dropna(subset="coverage").groupby("method")["coverage"]
    columns["Coverage, %"] = {
        method: " / ".join(f"{100 * share:.0f}" for share in shares) for method, shares in coverage
    }
    columns["Missed"] = {method: f"{count:,}" for method, count in findings.missed.items() if count}
    notes = [findings.extent_note, "Errors are in standard errors; lower is better."]
    if columns["Coverage, %"]:
        notes[-1] += f" Coverage is that of each metric's {findings.interval_name}s."
    statuses = findings.run.scenarios["status"].value_counts().drop("scored", errors="ignore")
    if len(statuses):
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.sort_index().items())
        notes.append(f"Scenarios not scored: {counts}. The report gives the reasons.")
    if findings.unscorable:
        notes.append(
            f"Left out for every method: {counted(findings.unscorable, 'case')} (one metric on one chunk) "
            "with an undefined realized value or no standard error."
        )
    if with_published:
        columns |= _published_columns()
        notes.append(
            f"Published: quoted from {published.SOURCE}, for {published.SCENARIOS} scenarios and "
            f"{published.CHUNKS:,} chunks. This run scored {counted(findings.scenario_count, 'scenario')} "
            f"against those {published.SCENARIOS}; the columns are comparable only on the same scenarios."
        )
    return method_table(findings, "NMAE / NRMSE", columns, notes, findings.methods)


def _published_columns() -> dict[str, dict[str, str]]:
    return {
        f"Published {metric_label(metric)}": {
            method: "{:.2f} / {:.2f}".format(*row[metric])
            for method, row in published.TABLE.items()
            if metric in row
        }
        for metric in published.TABLE["pape"]
    }


def leaderboard_table(findings: Findings) -> Table:
    board = findings.leaderboard
    against = findings.run.label(findings.baseline) if findings.baseline else "the baseline"
    kinds: dict[str, Callable[[Any], str]] = {
        "Rank": lambda row: cells.number(row.rank, ".0f"),
        "Mean NMAE": lambda row: cells.with_interval(row.nmae, row.nmae_lower, row.nmae_upper),
        f"Against {against}": lambda row: cells.change(row.change, row.change_lower, row.change_upper),
        "p (Holm)": lambda row: cells.p_value(row.p_holm),
        "Wins": lambda row: cells.share(row.win_rate),
        "Mean rank": lambda row: cells.number(row.mean_rank),
        "Coverage": lambda row: cells.share(row.coverage),
        "Missed": lambda row: cells.share(row.missing_share) if row.missing_share else "",
        "CPU ms a chunk": lambda row: cells.milliseconds(row.seconds_per_chunk),
    }
    notes = [
        f"{findings.mean_nmae_label}; a method that lacks a metric is not ranked.",
        findings.resampling_note,
        "CPU time includes fitting.",
    ]
    if board["win_rate"].notna().any():
        notes.append(f"p is corrected for all pairs of methods. Wins: cases with less error than {against}.")
    columns = {heading: column_of(board, cell) for heading, cell in kinds.items()}
    methods = list(board["method"]) if findings.metrics else []
    return method_table(findings, "Leaderboard", columns, notes, methods, findings.label_of_mean)


def error_table(findings: Findings) -> Table:
    columns = _per_metric(
        findings,
        findings.summary,
        NMAE=lambda row: cells.with_interval(row.nmae, row.nmae_lower, row.nmae_upper),
        bias=lambda row: cells.number(row.bias, "+.2f"),
    )
    notes = ["Bias is the mean of estimate minus realized, in standard errors.", findings.resampling_note]
    return method_table(findings, "Error and bias by metric", columns, notes)


def interval_table(findings: Findings) -> Table:
    columns = _per_metric(
        findings,
        findings.summary,
        coverage=lambda row: cells.share(row.coverage),
        width=lambda row: cells.number(row.width),
        score=lambda row: cells.number(row.interval_score),
    )
    note = "Width and Winkler's interval score are in standard errors; a lower score is better."
    return method_table(findings, f"The methods' own {findings.interval_name}s", columns, [note])


def alert_table(findings: Findings) -> Table:
    columns = _per_metric(
        findings,
        findings.summary,
        caught=lambda row: cells.share(row.drops_caught),
        false=lambda row: cells.share(row.false_alerts),
    )
    drops = findings.summary.drop_duplicates("metric")
    notes = [
        f"An alert is an estimate {ALERT_DROP} or more standard errors below the reference.",
        "Caught: the share of real drops that raised one. False: the share of other chunks that did.",
        "Real drops: "
        + ", ".join(
            f"{metric_label(row.metric)} {row.drops:,} of {row.cases:,}" for row in drops.itertuples()
        )
        + ".",
    ]
    return method_table(findings, "Alerts", columns, notes)


def significance_table(findings: Findings) -> Table:
    against = findings.run.label(findings.baseline) if findings.baseline else "the baseline"
    columns = _per_metric(
        findings,
        findings.comparisons[findings.comparisons["against"] == findings.baseline],
        change=lambda row: cells.number(row.change, "+.1%"),
        Holm=lambda row: cells.p_value(row.p_holm),
        paper=lambda row: cells.p_value(row.p_paper),
    )
    notes = [
        "Holm: the two-sided bootstrap test of the change in NMAE, corrected for all pairs of methods.",
        f"Paper: the paper's one-sided paired t-test that {against} is the better. It takes chunks as "
        "independent, which overstates certainty.",
    ]
    return method_table(findings, f"p-values against {against}", columns, notes)


def ablation_table(findings: Findings) -> Table:
    contrasts = findings.variant_contrasts
    columns = {
        "Mean NMAE": column_of(contrasts, lambda row: cells.number(row.nmae, ".3f")),
        "Against": column_of(contrasts, lambda row: findings.run.label(row.against)),
        "Change": column_of(
            contrasts, lambda row: cells.change(row.change, row.change_lower, row.change_upper)
        ),
    }
    notes = [f"{findings.mean_nmae_label}.", findings.resampling_note]
    return method_table(findings, "Each variant against the method that it varies", columns, notes)
