"""Tables of one problem, with a row for each method."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.comparisons import CHANGE, MEAN, pairs_with
from pape.experiments.reporting.analysis.measures import NMAE
from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.text import formats, published, wording
from pape.experiments.reporting.text.table import TextTable

Format = Callable[..., str]
Columns = dict[str, dict[str, str]]


def method_table(
    analysis: Analysis,
    name: str,
    title: str,
    columns: Columns,
    notes: list[str],
    methods: list[str] | None = None,
    of_means: bool = False,
) -> TextTable:
    """Lay out `columns`, each a cell by method. Empty columns go, as do empty rows not in `methods`."""
    columns = {heading: column for heading, column in columns.items() if any(column.values())}
    if methods is None:
        methods = [key for key in analysis.methods if any(column.get(key) for column in columns.values())]
    comparable = [key for key in analysis.candidates if not analysis.lacks_datasets[key]]
    comparable = analysis.ranking if of_means else comparable
    for column in columns.values():
        formats.mark_best([column.get(method, "") for method in comparable])
    label = wording.label_of_mean if of_means else wording.label
    rows = {
        key: [label(analysis, key), *(column.get(key, "") for column in columns.values())] for key in methods
    }
    return TextTable(
        name,
        title,
        ["Method", *columns],
        rows=[row for method, row in rows.items() if not analysis.run.is_oracle(method)],
        footer_rows=[row for method, row in rows.items() if analysis.run.is_oracle(method)],
        notes=[wording.data_note(analysis), *notes, *wording.notes_on(analysis, methods)],
        highlight=label(analysis, analysis.focus) if analysis.focus else "",
    )


def column_of(table: pd.DataFrame, format_: Format, *statistics: str) -> dict[Any, str]:
    """A cell for each method, made of these columns of its row."""
    return dict(zip(table["method"], map(format_, *(table[name] for name in statistics)), strict=True))


def per_metric(analysis: Analysis, table: pd.DataFrame, **kinds: tuple[Any, ...]) -> Columns:
    """Each of `kinds` holds the arguments of `column_of`."""
    return {
        f"{metric_label(metric)} {kind}": column_of(table[table["metric"] == metric], *arguments)
        for metric in analysis.scores.metrics
        for kind, arguments in kinds.items()
    }


def main_table(analysis: Analysis) -> TextTable:
    """The paper's table, with the coverage of the intervals."""

    def errors(missing_share: float, nrmse: float, nmae: float, lower: float, upper: float) -> str:
        if missing_share == 1:
            return "no answer"
        return formats.ErrorCell(f"{nmae:.2f} / {nrmse:.2f}", nmae, (lower, upper))

    summary = analysis.summary
    columns = {}
    for metric in analysis.scores.metrics:
        rows = summary[summary["metric"] == metric]
        columns[metric_label(metric)] = column_of(rows, errors, "missing_share", "nrmse", *NMAE)
        if analysis.scores.has_domains:
            scale, unit = wording.unit_of(analysis.run, metric)
            columns[f"{metric_label(metric)} MAE{unit}"] = column_of(
                rows.assign(mae=scale * rows["mae"]), formats.error, "mae"
            )
    columns["Coverage, %"] = {
        method: " / ".join(f"{100 * share:.0f}" for share in shares)
        for method, shares in summary.dropna(subset="coverage").groupby("method")["coverage"]
    }
    columns["Missed"] = {method: f"{count:,}" for method, count in analysis.missed.items() if count}
    notes = [wording.extent_note(analysis.scores.cases), "Errors are in standard errors; lower is better."]
    if analysis.scores.has_domains:
        notes[-1] = (
            "NMAE and NRMSE are in standard errors, and MAE is the mean absolute error; lower is better."
        )
    if analysis.scores.geometric:
        notes[-1] += " Each is the geometric mean over datasets."
    if columns["Coverage, %"]:
        notes[-1] += f" Coverage is that of each metric's {wording.interval_name(analysis.run)}s."
    return method_table(analysis, "main", "NMAE / NRMSE", columns, notes, analysis.methods)


def published_table(analysis: Analysis) -> TextTable:
    rows = []
    for method, errors in published.TABLE.items():
        cells = {metric: f"{nmae:.2f} / {nrmse:.2f}" for metric, (nmae, nrmse) in errors.items()}
        rows.append([published.NAMES[method], *(cells.get(metric, "") for metric in published.METRICS)])
    scenarios = len(analysis.scores.cases.drop_duplicates(["dataset", "model"]))
    note = (
        f"Quoted from {published.SOURCE}. These figures rest on other scenarios: {published.SCENARIOS} of them, "
        f"with {published.CHUNKS:,} chunks, where this run scored {scenarios:,}. The two tables are comparable "
        "only on the same scenarios."
    )
    header = ["Method", *(f"Published {metric_label(metric)}" for metric in published.METRICS)]
    return TextTable("published", "NMAE / NRMSE as published, not from this run", header, rows, [note])


def leaderboard_table(analysis: Analysis) -> TextTable:
    board = analysis.leaderboard
    against = analysis.run.label(analysis.baseline) if analysis.baseline else "the baseline"
    columns = {
        "Rank": column_of(board, partial(formats.number, spec=".0f"), "rank"),
        "Mean NMAE": column_of(board, formats.error, *NMAE),
        f"Against {against}": column_of(board, formats.change, *CHANGE),
        "p (Holm)": column_of(board, formats.p_value, "p_holm"),
        "Wins": column_of(board, formats.share, "win_rate"),
        "Mean rank": column_of(board, formats.number, "mean_rank"),
        "Coverage": column_of(board, formats.share, "coverage"),
        "Missed": column_of(board[board["missing_share"] > 0], formats.share, "missing_share"),
        "CPU ms a chunk": column_of(board, formats.milliseconds, "seconds_per_chunk"),
    }
    notes = [
        f"{wording.mean_note(analysis.ranked_on)} A method that lacks a metric is not ranked.",
        wording.resampling_note(analysis.scores),
        "CPU time includes fitting.",
    ]
    if board["win_rate"].notna().any():
        notes += [wording.correction_note(analysis), f"Wins: cases with less error than {against}."]
    methods = list(board["method"])
    return method_table(analysis, "leaderboard", "Leaderboard", columns, notes, methods, of_means=True)


def significance_tables(analysis: Analysis) -> Iterator[TextTable]:
    """The tests behind the verdict: of the focus, and of the leader."""
    for method in dict.fromkeys([analysis.focus, *analysis.ranking[:1]]):
        if method and method in analysis.tested:
            pairs = pairs_with(method, analysis.comparisons)
            means = pairs[pairs["metric"] == MEAN]
            columns = {
                "Change in mean NMAE": column_of(means, formats.change, *CHANGE),
                "p (Holm)": column_of(means, formats.p_value, "p_holm"),
            } | per_metric(analysis, pairs, p=(formats.p_value, "p_holm"))
            label = analysis.run.label(method)
            notes = [
                f"A negative change means that {label} has less error than the row's method.",
                wording.resampling_note(analysis.scores),
                f"{wording.correction_note(analysis)} Each metric is corrected on its own.",
            ]
            name = "tests" if method == analysis.focus else "tests_of_leader"
            yield method_table(analysis, name, f"{label} against each other method", columns, notes)


def error_table(analysis: Analysis) -> TextTable:
    signed = partial(formats.number, spec="+.2f")
    columns = per_metric(analysis, analysis.summary, NMAE=(formats.error, *NMAE), bias=(signed, "bias"))
    bias_note = "Bias is the mean of estimate minus realized, in standard errors."
    notes = [bias_note, wording.resampling_note(analysis.scores)]
    return method_table(analysis, "errors", "Error and bias by metric", columns, notes)


def own_unit_tables(analysis: Analysis) -> Iterator[TextTable]:
    """The supplement's MAE and RMSE: as they are, and over the test set's."""

    def table(name: str, title: str, rows: pd.DataFrame, spec: str, note: str) -> TextTable:
        def errors(mae: float, rmse: float) -> str:
            return formats.ErrorCell(f"{mae:{spec}} / {rmse:{spec}}", mae)

        columns = {
            metric_label(metric): column_of(rows[rows["metric"] == metric].dropna(), errors, "mae", "rmse")
            for metric in analysis.scores.metrics
        }
        geometric = "Each is the geometric mean over datasets." * analysis.scores.geometric
        return method_table(analysis, name, title, columns, [note, geometric])

    summary = analysis.summary[["method", "metric", "mae", "rmse"]]
    are_shares = all(wording.is_share(analysis.run, metric) for metric in analysis.scores.metrics)
    note = "Errors are in each metric's own units; lower is better."
    yield table("mae", "MAE / RMSE", summary, ".4f" if are_shares else ".4g", note)

    # A ratio of means over different datasets would say nothing.
    errors = summary[~summary["method"].map(analysis.lacks_datasets).astype(bool)].set_index(
        ["method", "metric"]
    )
    if "test_set" in errors.index:
        ratios = errors.div(errors.loc["test_set"], level="metric").reset_index()
        note = "Below 1, a method errs less than the metric on the whole reference does."
        yield table("mae_relative", "MAE / RMSE relative to the test set's", ratios, ".2f", note)


def interval_table(analysis: Analysis) -> TextTable:
    columns = per_metric(
        analysis,
        analysis.summary,
        coverage=(formats.share, "coverage"),
        width=(formats.number, "width"),
        score=(formats.error, "interval_score"),
    )
    note = "Width and Winkler's interval score are in standard errors; a lower score is better."
    title = f"The methods' own {wording.interval_name(analysis.run)}s"
    return method_table(analysis, "intervals", title, columns, [note])


def alert_table(analysis: Analysis) -> TextTable:
    kinds = {"caught": (formats.share, "drops_caught"), "false": (formats.share, "false_alerts")}
    columns = per_metric(analysis, analysis.summary, **kinds)
    drops = analysis.summary.groupby("metric", sort=False)[["drops", "cases"]].max()
    counts = (f"{metric_label(row.Index)} {row.drops:,} of {row.cases:,}" for row in drops.itertuples())
    notes = [
        wording.alert_note(analysis.run),
        "Caught: the share of real drops that raised one. False: the share of other chunks that did.",
        f"Real drops: {', '.join(counts)}.",
    ]
    return method_table(analysis, "alerts", "Alerts", columns, notes)


def papers_test_tables(analysis: Analysis) -> Iterator[TextTable]:
    against = analysis.run.label(analysis.baseline) if analysis.baseline else "the baseline"
    pairs = analysis.comparisons[analysis.comparisons["against"] == analysis.baseline]
    nrmse = analysis.summary.set_index(["method", "metric"])["nrmse"]
    ours, theirs = (nrmse.reindex(pairs[[side, "metric"]]).to_numpy() for side in ("method", "against"))
    with np.errstate(divide="ignore", invalid="ignore"):
        squared = pairs.assign(change=ours / theirs - 1, p_paper=pairs["p_paper_squared"])
    for name, errors, mean, rows in [
        ("papers_test", "absolute", "NMAE", pairs),
        ("papers_test_squared", "squared", "NRMSE", squared),
    ]:
        columns = per_metric(
            analysis, rows, change=(formats.change, "change"), p=(formats.p_value, "p_paper")
        )
        note = (
            f"The change in {mean}, and the one-sided paired t-test that {against} is the better, uncorrected. It "
            "takes chunks as independent, which overstates certainty: it is here for the reproduction alone."
        )
        title = f"The paper's test against {against}, on {errors} errors"
        yield method_table(analysis, name, title, columns, [note])


def ablation_table(analysis: Analysis) -> TextTable:
    contrasts = analysis.ablations
    columns = {
        "Mean NMAE": column_of(contrasts, partial(formats.number, spec=".3f"), "nmae"),
        "Against": column_of(contrasts, analysis.run.label, "against"),
        "Change": column_of(contrasts, formats.change, *CHANGE),
    }
    notes = [wording.mean_note(analysis.ranked_on), wording.resampling_note(analysis.scores)]
    title = "Each variant against the method that it varies"
    return method_table(analysis, "ablation", title, columns, notes)
