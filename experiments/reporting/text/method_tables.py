"""Tables of one problem, with a row for each method."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pandas as pd

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.comparisons import MEAN, seen_from
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.text import formats, published, wording
from pape.experiments.reporting.text.table import Table

Cell = Callable[[Any], str]


def method_table(
    findings: Findings,
    name: str,
    title: str,
    columns: dict[str, dict[str, str]],
    notes: list[str],
    methods: list[str] | None = None,
    of_means: bool = False,
) -> Table:
    """Lay out `columns`, each a cell by method. Empty columns go, as do empty rows not in `methods`."""
    columns = {heading: column for heading, column in columns.items() if any(column.values())}
    if methods is None:
        methods = [key for key in findings.methods if any(column.get(key) for column in columns.values())]
    comparable = (
        findings.ranking if of_means else [m for m in findings.contestants if not findings.lacks_datasets[m]]
    )
    for column in columns.values():
        formats.mark_best([column.get(method, "") for method in comparable])
    label = wording.label_of_mean if of_means else wording.label
    rows = {
        key: [label(findings, key), *(column.get(key, "") for column in columns.values())] for key in methods
    }
    return Table(
        name,
        title,
        ["Method", *columns],
        rows=[row for method, row in rows.items() if not findings.is_oracle(method)],
        rows_apart=[row for method, row in rows.items() if findings.is_oracle(method)],
        notes=[wording.data_note(findings), *notes, *wording.notes_on(findings, methods)],
        spotlight=label(findings, findings.focus) if findings.focus else "",
    )


def rows_of(table: pd.DataFrame) -> list[SimpleNamespace]:
    """Like `itertuples`, which takes longer to set up than these small tables take to read."""
    return [SimpleNamespace(**dict(zip(table.columns, row, strict=True))) for row in table.to_numpy(object)]


def column_of(table: pd.DataFrame, cell: Cell) -> dict[str, str]:
    return {row.method: cell(row) for row in rows_of(table)}


def per_metric(findings: Findings, table: pd.DataFrame, **kinds: Cell) -> dict[str, dict[str, str]]:
    rows = rows_of(table)
    return {
        f"{metric_label(metric)} {kind}": {row.method: cell(row) for row in rows if row.metric == metric}
        for metric in findings.metrics
        for kind, cell in kinds.items()
    }


def change_of(row: Any) -> str:
    return formats.change(row.change, row.change_lower, row.change_upper)


def main_table(findings: Findings) -> Table:
    """The paper's table, with the coverage of the intervals."""

    def errors(row: Any) -> str:
        text = "no answer" if row.missing_share == 1 else f"{row.nmae:.2f} / {row.nrmse:.2f}"
        return (
            text
            if row.missing_share == 1
            else formats.Contender(text, row.nmae, (row.nmae_lower, row.nmae_upper))
        )

    summary = findings.summary
    columns = {
        metric_label(name): column_of(summary[summary["metric"] == name], errors) for name in findings.metrics
    }
    columns["Coverage, %"] = {
        method: " / ".join(f"{100 * share:.0f}" for share in shares)
        for method, shares in summary.dropna(subset="coverage").groupby("method")["coverage"]
    }
    columns["Missed"] = {method: f"{count:,}" for method, count in findings.missed.items() if count}
    notes = [wording.extent_note(findings.scores.cases), "Errors are in standard errors; lower is better."]
    if findings.scores.geometric:
        notes[-1] += " Each is the geometric mean over datasets."
    if columns["Coverage, %"]:
        notes[-1] += f" Coverage is that of each metric's {wording.interval_name(findings.run)}s."
    return method_table(findings, "main", "NMAE / NRMSE", columns, notes, findings.methods)


def published_table(findings: Findings) -> Table:
    rows = [
        [
            name,
            *(
                "{:.2f} / {:.2f}".format(*row[metric]) if metric in row else ""
                for metric in published.METRICS
            ),
        ]
        for name, row in published.TABLE.items()
    ]
    scenarios = len(findings.scores.cases.drop_duplicates(["dataset", "model"]))
    note = (
        f"Quoted from {published.SOURCE}. These figures rest on other scenarios: {published.SCENARIOS} of them, "
        f"with {published.CHUNKS:,} chunks, where this run scored {scenarios:,}. The two tables are comparable "
        "only on the same scenarios."
    )
    header = ["Method", *(f"Published {metric_label(metric)}" for metric in published.METRICS)]
    return Table("published", "NMAE / NRMSE as published, not from this run", header, rows, [note])


def leaderboard_table(findings: Findings) -> Table:
    board = findings.leaderboard
    against = findings.run.label(findings.baseline) if findings.baseline else "the baseline"
    kinds: dict[str, Cell] = {
        "Rank": lambda row: formats.number(row.rank, ".0f"),
        "Mean NMAE": lambda row: formats.error(row.nmae, row.nmae_lower, row.nmae_upper),
        f"Against {against}": change_of,
        "p (Holm)": lambda row: formats.p_value(row.p_holm),
        "Wins": lambda row: formats.share(row.win_rate),
        "Mean rank": lambda row: formats.number(row.mean_rank),
        "Coverage": lambda row: formats.share(row.coverage),
        "Missed": lambda row: formats.share(row.missing_share) if row.missing_share else "",
        "CPU ms a chunk": lambda row: formats.milliseconds(row.seconds_per_chunk),
    }
    notes = [
        f"{wording.mean_note(findings.ranked_on)} A method that lacks a metric is not ranked.",
        wording.resampling_note(findings.scores),
        "CPU time includes fitting.",
    ]
    if board["win_rate"].notna().any():
        notes.append(f"{wording.correction_note(findings)} Intervals are not corrected.")
        notes.append(f"Wins: cases with less error than {against}.")
    columns = {heading: column_of(board, cell) for heading, cell in kinds.items()}
    return method_table(
        findings, "leaderboard", "Leaderboard", columns, notes, list(board["method"]), of_means=True
    )


def significance_tables(findings: Findings) -> list[Table]:
    """The tests behind the verdict: of the method in the spotlight, and of the leader."""
    tables = []
    for name, method in {
        "tests": findings.focus,
        "tests_of_leader": next(iter(findings.ranking), None),
    }.items():
        if method in findings.subjects and method and (name == "tests" or method != findings.focus):
            pairs = seen_from(method, findings.comparisons)
            means = pairs[pairs["metric"] == MEAN]
            columns = {
                "Change in mean NMAE": column_of(means, change_of),
                "p (Holm)": column_of(means, lambda row: formats.p_value(row.p_holm)),
            } | per_metric(findings, pairs, p=lambda row: formats.p_value(row.p_holm))
            label = findings.run.label(method)
            notes = [
                f"A negative change means that {label} has less error than the row's method.",
                wording.resampling_note(findings.scores),
                f"{wording.correction_note(findings)} Each metric is corrected on its own.",
            ]
            tables.append(method_table(findings, name, f"{label} against each other method", columns, notes))
    return tables


def error_table(findings: Findings) -> Table:
    columns = per_metric(
        findings,
        findings.summary,
        NMAE=lambda row: formats.error(row.nmae, row.nmae_lower, row.nmae_upper),
        bias=lambda row: formats.number(row.bias, "+.2f"),
    )
    notes = [
        "Bias is the mean of estimate minus realized, in standard errors.",
        wording.resampling_note(findings.scores),
    ]
    return method_table(findings, "errors", "Error and bias by metric", columns, notes)


def interval_table(findings: Findings) -> Table:
    columns = per_metric(
        findings,
        findings.summary,
        coverage=lambda row: formats.share(row.coverage),
        width=lambda row: formats.number(row.width),
        score=lambda row: formats.error(row.interval_score),
    )
    note = "Width and Winkler's interval score are in standard errors; a lower score is better."
    title = f"The methods' own {wording.interval_name(findings.run)}s"
    return method_table(findings, "intervals", title, columns, [note])


def alert_table(findings: Findings) -> Table:
    columns = per_metric(
        findings,
        findings.summary,
        caught=lambda row: formats.share(row.drops_caught),
        false=lambda row: formats.share(row.false_alerts),
    )
    drops = findings.summary.groupby("metric", sort=False)[["drops", "cases"]].max()
    counts = (f"{metric_label(row.Index)} {row.drops:,} of {row.cases:,}" for row in drops.itertuples())
    notes = [
        wording.alert_note(findings.run),
        "Caught: the share of real drops that raised one. False: the share of other chunks that did.",
        f"Real drops: {', '.join(counts)}.",
    ]
    return method_table(findings, "alerts", "Alerts", columns, notes)


def papers_test_table(findings: Findings) -> Table:
    against = findings.run.label(findings.baseline) if findings.baseline else "the baseline"
    columns = per_metric(
        findings,
        findings.comparisons[findings.comparisons["against"] == findings.baseline],
        change=lambda row: formats.number(row.change, "+.1%"),
        p=lambda row: formats.p_value(row.p_paper),
    )
    note = (
        f"The one-sided paired t-test that {against} is the better, uncorrected. It takes chunks as "
        "independent, which overstates certainty: it is here for the reproduction alone."
    )
    return method_table(findings, "papers_test", f"The paper's test against {against}", columns, [note])


def ablation_table(findings: Findings) -> Table:
    contrasts = findings.ablations
    columns = {
        "Mean NMAE": column_of(contrasts, lambda row: formats.number(row.nmae, ".3f")),
        "Against": column_of(contrasts, lambda row: findings.run.label(row.against)),
        "Change": column_of(contrasts, change_of),
    }
    notes = [wording.mean_note(findings.ranked_on), wording.resampling_note(findings.scores)]
    return method_table(
        findings, "ablation", "Each variant against the method that it varies", columns, notes
    )
