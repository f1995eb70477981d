"""A verdict on each of the paper's claims, and what it rests on."""

import math

import pandas as pd

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.comparisons import CHANGE, pairs_with
from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.text import formats, published, wording
from pape.experiments.reporting.text.table import TextTable

_CLAIMED = "pape"


def claim_tables(analysis: Analysis) -> list[TextTable]:
    """Only the paper's own methods take part."""
    summary = analysis.summary
    is_published = summary["method"].isin(published.TABLE) & (summary["missing_share"] < 1)
    errors = summary[is_published].set_index(["metric", "method"])[["nmae", "nrmse"]]
    rows = [
        [f"PAPE is best on {metric_label(metric)}", *_verdict(analysis, errors, metric)]
        for metric in published.METRICS
    ]
    notes = [
        wording.data_note(analysis),
        "Best means the lowest NMAE among the paper's methods. Within noise means that the interval holds zero.",
        _basis(analysis),
        wording.resampling_note(analysis.scores),
    ]
    header = ["Claim", "Verdict", "The best other", "PAPE against it, uncorrected"]
    return [
        _distances(analysis, errors),
        TextTable("claims", "The paper's claims", header, rows, notes, text_columns=3),
    ]


def _verdict(analysis: Analysis, errors: pd.DataFrame, metric: str) -> tuple[str, str, str]:
    rivals = [key for key, cells in published.TABLE.items() if metric in cells and key != _CLAIMED]
    ran = [key for key in rivals if (metric, key) in errors.index]
    if (metric, _CLAIMED) not in errors.index or not ran:
        return "Not tested", "", ""
    nmae = errors.loc[metric, "nmae"]
    rival = min(ran, key=nmae.get)
    pair = pairs_with(_CLAIMED, analysis.comparisons).query("metric == @metric and method == @rival")
    change, lower, upper = pair[CHANGE].iloc[0] if len(pair) else [math.nan] * 3
    verdict = "Holds" if nmae[_CLAIMED] < nmae[rival] else "Fails"
    verdict += "" if lower > 0 or upper < 0 else ", within noise"
    absent = f"; only {len(ran)} of {len(rivals)} others ran" * (len(ran) < len(rivals))
    return verdict, published.NAMES[rival] + absent, formats.change(change, lower, upper)


def _distances(analysis: Analysis, errors: pd.DataFrame) -> TextTable:
    def cell(metric: str, method: str) -> str:
        if metric not in published.TABLE[method] or (metric, method) not in errors.index:
            return ""
        changes = errors.loc[metric, method].to_numpy() / published.TABLE[method][metric] - 1
        return " / ".join(f"{change:+z.0%}" for change in changes)

    rows = [
        [published.NAMES[key], *(cell(metric, key) for metric in published.METRICS)]
        for key in published.TABLE
    ]
    return TextTable(
        "against_published",
        "This run's NMAE / NRMSE against the published ones",
        ["Method", *map(metric_label, published.METRICS)],
        [row for row in rows if any(row[1:])],
        [wording.data_note(analysis), "A negative change is a smaller error in this run."],
    )


def _basis(analysis: Analysis) -> str:
    cases = analysis.scores.cases
    scenarios = len(cases.drop_duplicates(["dataset", "model"]))
    counts = [wording.counted(cases[column].nunique(), column) for column in ("dataset", "model")]
    text = (
        f"This rests on {wording.counted(scenarios, 'scenario')}, of {' and '.join(counts)}. "
        f"The paper has {published.SCENARIOS}, of {published.DATASETS} datasets and {published.MODELS} models."
    )
    if cases["dataset"].nunique() < published.DATASETS or cases["model"].nunique() < published.MODELS:
        text += " So this is a partial run, which can neither confirm nor refute the published table."
    if changed := published.departures(analysis.run.manifest.get("config", {})):
        text += f" These settings are not the paper's: {', '.join(changed)}."
    return text
