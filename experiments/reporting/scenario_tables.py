"""Tables that say where errors arose, and which scenarios gave no result."""

from collections.abc import Iterator

from pape.experiments.reporting import cells
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.method_tables import column_of, method_table
from pape.experiments.reporting.resampling import FEWEST_DATASETS
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.table import Table

WORST_SHOWN = 10
_MOST_COLUMNS = 12
_GROUPING_NAMES = {"shift": "measured size of shift", "condition": "designed shift", "size": "chunk size"}


def breakdown_tables(findings: Findings) -> Iterator[Table]:
    for by, rows in findings.breakdown.groupby("by", sort=False):
        name = _GROUPING_NAMES.get(by, by)
        groups = dict(list(rows.groupby("group", sort=False)))
        columns = {
            group: column_of(part, lambda row: cells.number(row.nmae)) for group, part in groups.items()
        }
        table = method_table(
            findings,
            f"Mean NMAE by {name}",
            columns,
            [f"{findings.mean_nmae_label}."],
            None,
            findings.label_of_mean,
        )
        table.rows_apart.append(["Cases", *(f"{part['cases'].max():,}" for part in groups.values())])
        yield _transposed(table, name.capitalize()) if len(groups) > _MOST_COLUMNS else table

        if by in ("condition", "size"):
            columns = {
                group: column_of(part, lambda row: cells.share(row.coverage))
                for group, part in groups.items()
            }
            yield method_table(findings, f"Coverage of {findings.interval_name}s by {name}", columns, [])

        if by in ("task", "size") and findings.baseline:
            columns = {
                group: column_of(
                    part, lambda row: cells.change(row.change, row.change_lower, row.change_upper)
                )
                for group, part in groups.items()
            }
            note = "95% intervals from a paired bootstrap over whole datasets"
            in_blocks = rows.loc[rows["resampled"] == "blocks", "group"].unique()
            if len(in_blocks):
                note += (
                    f", or over blocks of chunks with fewer than {FEWEST_DATASETS} ({', '.join(in_blocks)})"
                )
            title = f"Change in mean NMAE against {findings.run.label(findings.baseline)}, by {name}"
            yield method_table(
                findings, title, columns, [f"{note}. They are not corrected for their number."]
            )


def _transposed(table: Table, corner: str) -> Table:
    header, *rows = map(list, zip(table.header, *table.rows, *table.rows_apart, strict=True))
    return Table(table.title, [corner, *header[1:]], rows, table.notes)


def worst_scenarios_table(findings: Findings) -> Table:
    method, scores = findings.featured, findings.scores
    if method is None:
        return Table("Worst scenarios", [], [], [])
    nmae = scores.mean_over_metrics(scores.loss, SCENARIO)
    change = scores.mean_over_metrics(scores.cases[["change"]].abs(), SCENARIO)["change"]
    chunks = scores.cases.groupby(SCENARIO)["chunk"].nunique()
    rivals = [key for key in scores.complete_methods if not findings.is_oracle(key)] or [method]
    rows = [
        [
            *scenario[:2],
            findings.label(nmae.loc[scenario, rivals].idxmin()),
            cells.number(nmae.loc[scenario, rivals].min()),
            cells.number(worst),
            cells.number(change[scenario]),
            f"{chunks[scenario]:,}",
        ]
        for scenario, worst in nmae[method].nlargest(WORST_SHOWN).items()
    ]
    label = findings.label_of_mean(method)
    return Table(
        f"Worst scenarios of {label}",
        ["Dataset", "Model", "Best method", "Its NMAE", f"NMAE of {label}", "Realized change", "Chunks"],
        rows,
        [
            findings.run.data_note,
            f"{findings.mean_nmae_label}.",
            "Realized change is the mean distance from the reference value, in standard errors.",
        ],
        text_columns=3,
    )


def failures_table(findings: Findings) -> Table:
    columns = ["dataset", "model", "method", "stage", "error"]
    rows = findings.run.failures[columns].to_numpy().tolist()
    return Table("Failures", [name.capitalize() for name in columns], rows, [], text_columns=len(columns))


def unscored_table(findings: Findings) -> Table:
    columns = ["dataset", "model", "status", "reason"]
    scenarios = findings.run.scenarios
    rows = scenarios.loc[scenarios["status"] != "scored", columns].to_numpy().tolist()
    header = [name.capitalize() for name in columns]
    return Table("Dropped and failed scenarios", header, rows, [], text_columns=len(columns))
