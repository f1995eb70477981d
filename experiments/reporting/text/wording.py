"""The names, notes and verdicts that tables and figures share."""

from collections.abc import Iterable

import pandas as pd

from pape.experiments.reporting.analysis.cases import Scores, metric_label
from pape.experiments.reporting.analysis.comparisons import MEAN, SIGNIFICANT, seen_from
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.analysis.policies import ALL
from pape.experiments.reporting.analysis.resampling import fewest_units
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.policy import NO_LABELS
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import SCENARIO, STAND_IN_ERRORS

MISSED_MARK, PARTIAL_MARK = "†", "‡"
MISSED_NOTE = f"{MISSED_MARK} Missed some cases, each charged the worst possible error."
POLICY_NOTE = (
    "Labels: that many rows of each chunk, drawn at random or chosen by the method; or all of a chunk's "
    "labels, that many chunks late."
)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], last: str = "and") -> str:
    *first, final = (f"“{name}”" if "," in name else name for name in names)
    return f"{', '.join(first)} {last} {final}" if first else final


def label(findings: Findings, method: str) -> str:
    marks = MISSED_MARK * bool(findings.missed[method]) + PARTIAL_MARK * bool(findings.lacks_datasets[method])
    return f"{findings.run.label(method)} {marks}".rstrip()


def label_of_mean(findings: Findings, method: str) -> str:
    """The label beside a mean over metrics, which must say if the method lacks some."""
    scores = findings.ranked_on
    offered = scores.cases.loc[scores.offered[method], "metric"].unique()
    only = (
        "" if len(offered) in (0, len(scores.metrics)) else f" ({', '.join(map(metric_label, offered))} only)"
    )
    return label(findings, method) + only


def notes_on(findings: Findings, methods: Iterable[str]) -> list[str]:
    """What a reader must know about the marks on these methods."""
    methods = list(methods)
    origins = {findings.run.origin(method) for method in methods}
    notes = {
        f"Methods that use labels were given: {findings.policy.name}. {POLICY_NOTE}": findings.policy
        != NO_LABELS,
        "Ours: the pape project's own method, which the PAPE paper does not have.": any(
            findings.run.label(key).endswith("(ours)") for key in methods
        ),
        "An oracle is given the truth, and is never ranked.": "oracle" in origins,
        MISSED_NOTE: any(findings.missed[key] for key in methods),
        f"{PARTIAL_MARK} Not run on every dataset, so not comparable with the others, and not ranked.": (
            any(findings.lacks_datasets[key] for key in methods)
        ),
    }
    return [note for note, applies in notes.items() if applies]


def data_note(source: Findings | Study) -> str:
    """What every table and figure rests on."""
    held_out = (
        f"Without the datasets on which settings were selected ({', '.join(source.view.select_on)})."
        if source.view.select_on
        else ""
    )
    return " ".join(
        filter(None, [source.run.data_note, *source.run.manifest.get("merge_notes", []), held_out])
    )


def mean_note(scores: Scores) -> str:
    over = ", ".join(map(metric_label, scores.metrics))
    return f"Mean NMAE is over {over}" + (
        ", and is the geometric mean over datasets." if scores.geometric else "."
    )


def interval_name(run: Run) -> str:
    return f"{100 * run.confidence:g}% interval"


def extent_note(cases: pd.DataFrame) -> str:
    if cases.empty:
        return "Nothing was scored."
    scenarios = counted(len(cases.drop_duplicates(["dataset", "model"])), "scenario")
    repeats = f", repeated with {seeds} seeds" if (seeds := cases["seed"].nunique()) > 1 else ""
    chunks = counted(len(cases.drop_duplicates([*SCENARIO, "chunk"])), "scored chunk")
    distinct = len(cases.drop_duplicates(["dataset", "chunk"]))
    pooled = f" of {sizes} sizes" if (sizes := cases.groupby("dataset")["size"].nunique().max()) > 1 else ""
    datasets = counted(cases["dataset"].nunique(), "dataset")
    return f"{scenarios} of {datasets}{repeats}; {chunks} ({distinct:,} distinct){pooled}."


def resampling_note(scores: Scores) -> str:
    units, datasets = scores.bootstrap.units, scores.cases["dataset"].nunique()
    if units < 2:
        return "There are too few chunks for intervals."
    if scores.bootstrap.kind == "datasets":
        what = (
            "whole datasets"
            if units == datasets
            else f"independent tables, from which the {datasets} datasets come"
        )
        return f"95% intervals from a paired bootstrap over {units} {what}."
    return (
        f"95% intervals from a paired bootstrap over {units} blocks of consecutive chunks, as there are "
        f"fewer than {fewest_units(scores.geometric)} independent datasets: "
        "they speak for this data and its reference only."
    )


def correction_note(findings: Findings) -> str:
    count = findings.comparisons.loc[findings.comparisons["metric"] == MEAN, "p_holm"].count()
    if findings.subjects == findings.contestants:
        return f"p is two-sided, with Holm's correction for all pairs of methods ({count})."
    subjects = listed(map(findings.run.label, findings.subjects), "or")
    return f"p is two-sided, with Holm's correction for the {counted(count, 'pair')} with {subjects}."


def alert_note(run: Run) -> str:
    if run.manifest.get("stand_in_limits"):
        return f"An alert is an estimate over {STAND_IN_ERRORS} standard errors below the reference."
    return "An alert is an estimate beyond the monitor's default limit, and a real drop is a realized value beyond it."


def verdicts(study: Study) -> list[str]:
    """Who leads and whom it beats, by the tests in comparisons.csv and no others."""
    sentences = [_verdict(findings) for findings in study.every_findings if findings.ranking]
    if not sentences:
        return ["No method can be ranked: none offers every case." if study.parts else "Nothing was scored."]
    if study.label_users:
        sentences.append(f"In this ranking, methods that use labels were given: {study.policies[0].name}.")
    if len(study.variants) and not study.view.select_on:
        sentences.append(
            "Variants are compared on the data that is reported, which flatters the best: see --select-on."
        )
    return [*sentences, f"Significant: p < {SIGNIFICANT} after Holm's correction."]


def _verdict(findings: Findings) -> str:
    ranking, focus = findings.ranking, findings.focus
    nmae = findings.leaderboard.set_index("method")["nmae"]
    places = {"": "", ALL: "Among the methods that cover every problem, "}
    leader = places.get(findings.problem, f"On {findings.problem} problems, ") + label(findings, ranking[0])
    error = f"a mean NMAE of {nmae[ranking[0]]:.2f}"
    if findings.ranked_on.metrics != findings.metrics:
        error += f" on {listed(map(metric_label, findings.ranked_on.metrics))} alone"
    if len(ranking) == 1:
        text = f"{leader} is the only ranked method, with {error}."
    else:
        text = f"{leader} leads with {error}: {_standing(findings, ranking[0])}."
    if focus and focus in findings.contestants and focus not in ranking:
        can_be = not (findings.lacks_datasets[focus] or findings.view.focus)
        hint = ": name it in pape-report --focus to rank all on its metrics" * can_be
        text += f" {label_of_mean(findings, focus)} is not ranked{hint}."
    if focus and focus in ranking[1:] and focus in findings.subjects:
        place = f"{ranking.index(focus) + 1} of {len(ranking)}"
        text += (
            f" {label(findings, focus)} ranks {place} with {nmae[focus]:.2f}: {_standing(findings, focus)}."
        )
    return text


def _standing(findings: Findings, method: str) -> str:
    pairs = seen_from(method, findings.comparisons)
    pairs = (
        pairs[pairs["metric"] == MEAN]
        .set_index("method")
        .loc[[key for key in findings.ranking if key != method]]
    )
    clear, better = pairs["p_holm"] < SIGNIFICANT, pairs["change"] < 0
    clauses = [
        ("significantly beats", "and", clear & better),
        ("does not significantly beat", "or", ~clear),
        ("is significantly behind", "and", clear & ~better),
    ]
    return "it " + "; it ".join(
        f"{verb} {listed((label(findings, key) for key in pairs.index[among]), last)}"
        for verb, last, among in clauses
        if among.any()
    )
