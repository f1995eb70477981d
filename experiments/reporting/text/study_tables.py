"""Tables that span a run's problems, label policies or variants."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import pandas as pd

from pape.experiments.label_policies import display_name
from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.comparisons import CHANGE
from pape.experiments.reporting.analysis.measures import NMAE
from pape.experiments.reporting.analysis.policies import ALL, EITHER, FOCUS_CHANGE, UNTUNED, most_general
from pape.experiments.reporting.analysis.resampling import fewest_units
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.text import formats, wording
from pape.experiments.reporting.text.method_tables import Format, column_of
from pape.experiments.reporting.text.table import TextTable
from pape.tracking.replay import NO_LABELS

Entry = tuple[str, str]  # the names of a policy and of a method


def overview_tables(study: Study) -> Iterator[TextTable]:
    """NMAE by problem: on all datasets, and on those not used to set constants."""
    metrics = "each problem's metrics"
    if (scores := study.on_metrics_of_focus) is not study.scores:
        metrics = (
            f"the metrics that the method in focus covers ({', '.join(map(metric_label, scores.metrics))})"
        )
    for group, rows in _main_groups(study, study.overview):
        if rows["problem"].nunique() == 1 and len(study.policies) == 1 and group == ALL:
            continue  # the leaderboard says the same
        columns = {
            f"{problem.capitalize()} ({part['datasets'].max()})": _column(part, formats.error, *NMAE)
            for problem, part in rows.groupby("problem", sort=False)
        }
        notes = [
            f"Mean NMAE over {metrics}, in standard errors. Headings count the datasets.",
            "A method has a figure only where it covers every dataset and metric of the column.",
            _resampling_note(study, rows),
        ]
        yield _entry_table(study, "overview", "Error by problem", group, rows, columns, notes)


def policy_tables(study: Study) -> Iterator[TextTable]:
    """The intervals and alerts under each policy, over the whole run."""
    focus = study.label(study.focus) if study.focus else ""
    first_policy = display_name(study.policies[0])
    for group, rows in _main_groups(study, study.by_policy) if study.label_users else []:
        rows = most_general(rows)
        columns = {
            "NMAE": _column(rows, formats.error, "nmae"),
            f"{focus} against it, uncorrected": _column(rows, formats.change, *FOCUS_CHANGE),
            "Coverage": _column(rows, formats.share, "coverage"),
            "Lowest": _column(rows, formats.share, "lowest_coverage"),
            "Width": _column(rows, formats.number, "width"),
            "Interval score": _column(rows, formats.error, "interval_score"),
            "Drops caught": _column(rows, formats.share, "drops_caught"),
            "False alerts": _column(rows, formats.share, "false_alerts"),
            "Concept shift": _column(rows, formats.share, "concept_shift_share"),
        }
        notes = [
            f"{focus} is set against a label-free method under the first policy ({first_policy}).",
            f"Coverage is that of the {wording.interval_name(study.run)}s; lowest is its worst on one dataset.",
            wording.alert_note(study.run),
            "Concept shift is the share of scenarios in which the method claimed one.",
            f"Of {rows['cases'].max():,} cases, {rows['drops'].max():,} are real drops.",
            _resampling_note(study, rows),
        ]
        title = "Error, intervals and alerts by label policy"
        yield _entry_table(study, "policies", title, group, rows, columns, notes)


def cannot_tell_tables(study: Study) -> Iterator[TextTable]:
    for group, rows in _main_groups(study, study.by_policy):
        rows = most_general(rows)
        rows = rows[rows["cannot_tell_share"].groupby(rows["method"]).transform("max") > 0]
        rows = rows.assign(ratio=rows["nmae_cannot_tell"] / rows["nmae_can_tell"].replace(0, math.nan))
        columns = {
            "Chunks": _column(rows, formats.share, "cannot_tell_share"),
            "Their NMAE": _column(rows, formats.number, "nmae_cannot_tell"),
            "NMAE of the rest": _column(rows, formats.number, "nmae_can_tell"),
            "Ratio": _column(rows, partial(formats.number, spec=".1f"), "ratio"),
        }
        title = "Chunks on which a method says that it cannot tell"
        note = "These errors are plain means over cases."
        yield _entry_table(study, "cannot_tell", title, group, rows, columns, [note], averaged=False)


def labels_needed_table(study: Study) -> TextTable:
    needed = study.labels_needed
    needed = most_general(needed[needed["group"] == ALL])
    cells = {
        (row.labels, row.method, row.choice): f"{row.bound} {row.labels_needed:,.0f}"
        for row in needed.itertuples()
    }
    peers = list(dict.fromkeys((method, choice) for _, method, choice in cells))
    targets = needed.drop_duplicates("labels")
    names = [study.label(method) + ("" if choice == "random" else ", chosen") for method, choice in peers]
    rows = [
        [row.labels, formats.number(row.focus_nmae), *(cells.get((row.labels, *peer), "") for peer in peers)]
        for row in targets.itertuples()
    ]
    focus = study.label(study.focus) if study.focus else ""
    note = (
        f"Each row gives the labels a chunk that {focus} had, its mean NMAE, and the budget at which each other "
        "method is as good. That is interpolated between the budgets that were run, and never beyond them."
    )
    title = f"Labels needed to match {focus}"
    return TextTable(
        "labels_needed", title, ["Labels", "NMAE", *names], rows, [wording.data_note(study), note]
    )


def variant_table(study: Study) -> TextTable:
    selecting = study.view.select_on
    word = "selected" if selecting else "best"
    rows = []
    for _, family in study.variants.groupby("family", sort=False):
        columns = [column_of(family, study.label, "method")]
        if selecting:
            columns.append(column_of(family, formats.error, "nmae_selecting"))
        columns.append(column_of(family, formats.error, *NMAE))
        columns.append(column_of(family[~family["selected"]], formats.change, *CHANGE))
        for column in columns:
            formats.mark_best(list(column.values()))
        rows += [[column.get(method, word) for column in columns] for method in family["method"]]
    errors = [f"On {wording.listed(selecting)}", "On the other datasets"] if selecting else ["Mean NMAE"]
    header = ["Variant", *errors, f"Against the {word}"]
    notes = [wording.data_note(study), *variant_notes(study)] if rows else []
    return TextTable("variants", "Each variant of a method's settings", header, rows, notes)


def variant_notes(study: Study) -> list[str]:
    columns = [study.columns(policy) for policy in study.policies]
    keys = [each.get(method) for each in columns for method in study.variants["method"]]
    offered = study.scores.on_metrics_of(keys)
    notes = [wording.mean_note(offered), wording.resampling_note(offered), *wording.selection_notes(study)]
    if study.view.select_on:
        return [*notes, "The other tables hold only the selected variant."]
    return [*notes, "None was selected on other data."]


def _main_groups(study: Study, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """A label-free method is the same under every policy, so it gets one row."""
    free = ~rows["method"].isin(study.label_users)
    rows = rows.assign(labels=rows["labels"].mask(free, display_name(NO_LABELS)))
    rows = pd.concat([rows[free], rows[~free]]).drop_duplicates(["problem", "group", "labels", "method"])
    groups = dict(list(rows.sort_index().groupby("group")))
    return [(group, groups[group]) for group in (ALL, UNTUNED) if group in groups]


def _column(rows: pd.DataFrame, format_: Format, *statistics: str) -> dict[Entry, str]:
    entries = list(zip(rows["labels"], rows["method"], strict=True))
    return column_of(rows.assign(method=entries), format_, *statistics)


def _resampling_note(study: Study, rows: pd.DataFrame) -> str:
    kinds = {"domains": "domains", "blocks": "blocks of chunks"}
    finer = " or ".join(name for kind, name in kinds.items() if kind in {*rows["resampled"]})
    finer = finer and f", or over {finer} where there are fewer than {fewest_units(study.scores.geometric)}"
    return wording.bootstrap_note(f"independent tables{finer}")


def _entry_table(
    study: Study,
    name: str,
    title: str,
    group: str,
    rows: pd.DataFrame,
    columns: dict[str, dict[Entry, str]],
    notes: list[str],
    averaged: bool = True,
) -> TextTable:
    """A row for each policy and method. The best of each policy is in bold."""
    columns = {heading: column for heading, column in columns.items() if any(column.values())}
    missed = rows.groupby(["labels", "method"])["missing_share"].max() > 0
    policies = dict.fromkeys(map(display_name, [NO_LABELS, *study.policies]))
    ranked = [method for method in _in_order(study) if not study.run.is_oracle(method)]
    entries = [entry for entry in product(policies, ranked) if entry in missed]
    for policy in policies:
        for column in columns.values():
            formats.mark_best([column.get(entry, "") for entry in entries if entry[0] == policy])

    def names(entry: Entry) -> list[str]:
        label = study.label(entry[1]) + f" {wording.MISSED_MARK}" * bool(missed[entry])
        return [label, entry[0]] if with_labels else [label]

    with_labels = any(policy != display_name(NO_LABELS) for policy, _ in entries)
    notes = [wording.data_note(study), *notes]
    if study.scores.geometric and averaged:
        notes.append("Errors, widths and scores are geometric means over datasets.")
    notes += [wording.POLICY_NOTE] * with_labels + [wording.MISSED_NOTE] * bool(missed.any())
    if study.redundant:
        notes.append("A method is left out where it has no labels to use, or only repeats another row.")
    if rows["problem"].nunique() == 1 and len(study.parts) > 1:
        problem = rows["problem"].iloc[0]
        spanning = "Over all problems, for the methods that cover them."
        notes.append(spanning if problem == ALL else f"Only {problem} problems.")
    return TextTable(
        name if group == ALL else f"{name}_{group}",
        title if group == ALL else f"{title}, on the datasets not used to set constants",
        ["Method", *["Labels"] * with_labels, *columns],
        [[*names(entry), *(column.get(entry, "") for column in columns.values())] for entry in entries],
        notes,
        text_columns=1 + with_labels,
        highlight=study.label(study.focus) if study.focus else "",
    )


def _in_order(study: Study) -> list[str]:
    after = study.methods.index("dle") + 1 if "dle" in study.methods else 0
    return [*study.methods[:after], EITHER, *study.methods[after:]]
