"""Tables that say where errors arose, and what gave no result."""

import re
from collections.abc import Iterator

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.analysis.measures import measure_datasets
from pape.experiments.reporting.analysis.resampling import fewest_units
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.text import formats, wording
from pape.experiments.reporting.text.method_tables import change_of, column_of, method_table, per_metric
from pape.experiments.reporting.text.table import Table

WORST_SHOWN = 10
_MOST_COLUMNS = 12
_GROUPING_NAMES = {"shift": "measured size of shift", "condition": "designed shift", "size": "chunk size"}


def breakdown_tables(findings: Findings) -> Iterator[Table]:
    for by, rows in findings.breakdown.groupby("by", sort=False):
        name = _GROUPING_NAMES.get(by, by)
        groups = dict(list(rows.groupby("group", sort=False)))
        columns = {
            group: column_of(part, lambda row: formats.error(row.nmae)) for group, part in groups.items()
        }
        notes = [wording.mean_note(findings.ranked_on)]
        table = method_table(findings, f"by_{by}", f"Mean NMAE by {name}", columns, notes, of_means=True)
        table.rows_apart.append(["Cases", *(f"{part['cases'].max():,}" for part in groups.values())])
        yield _upright(table, name.capitalize())

        if by in ("condition", "size"):
            columns = {
                group: column_of(part, lambda row: formats.share(row.coverage))
                for group, part in groups.items()
            }
            title = f"Coverage of {wording.interval_name(findings.run)}s by {name}"
            yield method_table(findings, f"coverage_by_{by}", title, columns, [])

        if by in ("task", "size") and findings.baseline:
            columns = {group: column_of(part, change_of) for group, part in groups.items()}
            note = "95% intervals from a paired bootstrap over independent datasets"
            if len(in_blocks := rows.loc[rows["resampled"] == "blocks", "group"].unique()):
                fewest = fewest_units(findings.scores.geometric)
                note += f", or over blocks of chunks with fewer than {fewest} ({', '.join(in_blocks)})"
            title = f"Change in mean NMAE against {findings.run.label(findings.baseline)}, by {name}"
            notes = [f"{note}. They are not corrected for their number."]
            yield method_table(findings, f"change_by_{by}", title, columns, notes)


def _upright(table: Table, corner: str) -> Table:
    return table.transposed(corner) if len(table.header) > _MOST_COLUMNS + 1 else table


def by_dataset_tables(findings: Findings) -> Iterator[Table]:
    """Every dataset side by side: the error, and the coverage."""
    scores = findings.ranked_on
    tuned = scores.cases.groupby("dataset")["tuned"].any()
    if len(tuned) < 2:
        return
    names = {dataset: f"{dataset} (tuned on)" if flag else dataset for dataset, flag in tuned.items()}
    nmae = scores.mean_over_metrics(scores.loss, ["dataset"])
    columns = {
        names[dataset]: {m: formats.error(v) for m, v in row.items()} for dataset, row in nmae.iterrows()
    }
    notes = [f"The mean over {', '.join(map(metric_label, scores.metrics))}, and over the models."]
    yield _upright(
        method_table(findings, "by_dataset", "Mean NMAE by dataset", columns, notes, of_means=True), "Dataset"
    )

    coverage = scores.covered.groupby(scores.cases["dataset"]).mean()
    columns = {names[dataset]: dict(row.map(formats.share)) for dataset, row in coverage.iterrows()}
    title = f"Coverage of {wording.interval_name(findings.run)}s by dataset"
    yield _upright(method_table(findings, "coverage_by_dataset", title, columns, []), "Dataset")


def tables_of_each_dataset(findings: Findings) -> Iterator[Table]:
    measures = measure_datasets(findings.scores).rename(columns={"key": "method"})
    for dataset, rows in measures.groupby("dataset"):
        columns = per_metric(
            findings,
            rows,
            NMAE=lambda row: formats.error(row.nmae),
            NRMSE=lambda row: formats.error(row.nrmse),
            coverage=lambda row: formats.share(row.coverage),
        )
        # LaTeX labels allow few characters, and two datasets must not share one.
        name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"-{ord(match[0]):x}-", dataset)
        yield method_table(
            findings, f"dataset_{name}", f"Dataset {dataset}", columns, ["Errors are in standard errors."]
        )


def worst_scenarios_table(findings: Findings) -> Table:
    method, scores, scenario = findings.focus or findings.methods[0], findings.ranked_on, ["dataset", "model"]
    nmae = scores.mean_over_metrics(scores.loss, scenario)
    change = scores.mean_over_metrics(scores.cases[["change"]].abs(), scenario)["change"]
    chunks = scores.cases.groupby(scenario)["chunk"].nunique()
    rivals = findings.ranking or [method]
    rows = [
        [
            *names,
            wording.label(findings, nmae.loc[names, rivals].idxmin()),
            *map(formats.number, [nmae.loc[names, rivals].min(), worst, change[names]]),
            f"{chunks[names]:,}",
        ]
        for names, worst in nmae[method].dropna().nlargest(WORST_SHOWN).items()
    ]
    label = wording.label_of_mean(findings, method)
    header = ["Dataset", "Model", "Best method", "Its NMAE", f"NMAE of {label}", "Realized change", "Chunks"]
    notes = [
        wording.data_note(findings),
        f"NMAE is the mean over {wording.listed(map(metric_label, scores.metrics))}.",
        "Realized change is the mean distance from the reference value, in standard errors.",
    ]
    return Table("worst", f"Worst scenarios of {label}", header, rows, notes, text_columns=3)


def tables_of_gaps(run: Run) -> Iterator[Table]:
    """What failed, what was dropped and what was skipped, each with its reason."""
    unscored = run.scenarios[run.scenarios["status"] != "scored"]
    lists = {
        "Failures": (run.failures.to_dict("records"), ["dataset", "model", "method", "stage", "error"]),
        "Dropped and failed scenarios": (
            unscored.to_dict("records"),
            ["dataset", "model", "status", "reason"],
        ),
        "Skipped methods": (run.manifest.get("skipped", []), ["method", "where", "reason"]),
    }
    for title, (records, columns) in lists.items():
        rows = [[str(record.get(column, "")) for column in columns] for record in records]
        header = [column.capitalize() for column in columns]
        yield Table(title.split()[0].lower(), title, header, rows, [], text_columns=len(columns))
