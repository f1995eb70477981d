"""The realized and the estimated metric, chunk by chunk."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures.style import (
    TEST_SET_GREY,
    Drawing,
    add_legend,
    look,
    new_figure,
    new_panels,
    short,
)
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.text import wording

PUBLISHED_DATASET, PUBLISHED_MODEL = "income_CA", "lightgbm"
MOST_PANELS = 18
_HEADROOM = 0.5
_SERIES = [*SCENARIO, "metric"]
_SHADED = (
    "The grey part is the reference, and the dashed line is the metric on all of it. "
    "A wide interval may run off the plot."
)


def timeline(findings: Findings) -> Drawing | None:
    """The paper's figure 1: one scenario."""
    series = _longest(findings, findings.scores.cases, "roc_auc")
    figure = new_figure(findings.view.width, 2.2)
    axes = figure.subplots()
    add_legend(figure, list(_draw(axes, findings, series, markersize=2.5).items()))
    axes.set(xlabel="Chunk", ylabel=metric_label(series["metric"]))
    notes = [f"Dataset {series['dataset']}, model {series['model']}.", _SHADED]
    notes += wording.notes_on(findings, _methods(findings))
    return Drawing("Realized and estimated performance, chunk by chunk", figure, notes)


def streams(study: Study) -> Drawing | None:
    """A small panel for each dataset."""
    every = [
        (part, _longest(part, cases, part.metrics[0]))
        for part in study.parts
        if part.focus
        for _, cases in part.scores.cases[part.scores.offered[part.focus]].groupby("dataset")
    ]
    shown = every[:MOST_PANELS]
    figure, panels, columns = new_panels(study.view.width, len(shown), 1.25)
    entries: dict[str, Artist] = {}
    for axes, (part, series) in zip(panels, shown, strict=True):
        entries |= _draw(axes, part, series, marker="", linewidth=0.9)
        axes.set_title(f"{short(series['dataset'], 1.1)}: {metric_label(series['metric'])}", loc="left")
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    for axes in panels[-columns:]:
        axes.set_xlabel("Chunk")
    add_legend(figure, list(entries.items()))
    notes = [
        f"Monitored model: {wording.listed(dict.fromkeys(series['model'] for _, series in shown), 'or')}.",
        _SHADED,
    ]
    notes += [f"The first {MOST_PANELS} of {len(every)} datasets."] * (len(every) > MOST_PANELS)
    notes += dict.fromkeys(note for part, _ in shown for note in wording.notes_on(part, _methods(part)))
    return Drawing("Realized and estimated performance on each dataset", figure, notes)


def _methods(findings: Findings) -> list[str]:
    return list(dict.fromkeys(filter(None, [findings.baseline, findings.focus])))


def _longest(findings: Findings, cases: pd.DataFrame, metric: str) -> pd.Series:
    """The scenario and metric to show. The choice never looks at an error."""
    lengths = cases[findings.scores.offered.loc[cases.index, findings.focus]].groupby(_SERIES).size()
    best = max(
        lengths.index,
        key=lambda k: (k[3] == metric, k[0] == PUBLISHED_DATASET, lengths[k], k[1] == PUBLISHED_MODEL),
    )
    return pd.Series(best, _SERIES)


def _draw(axes: Axes, findings: Findings, series: pd.Series, **style: object) -> dict[str, Artist]:
    run, scores = findings.run, findings.scores
    shown = (scores.cases[_SERIES] == series).all(axis=1)
    cases = scores.cases[shown]
    reference = run.timeline[(run.timeline[_SERIES] == series).all(axis=1)].sort_values("chunk")
    realized = pd.concat([reference, cases[["chunk", "realized"]]])
    if len(reference):
        axes.axvspan(
            reference["chunk"].min() - 0.5,
            reference["chunk"].max() + 0.5,
            color="#ececec",
            linewidth=0,
            zorder=0,
        )
    axes.axhline(cases["reference"].iloc[0], color=TEST_SET_GREY, linestyle="--", linewidth=0.7)

    (line,) = axes.plot(realized["chunk"], realized["realized"], "k.-", linewidth=0.7, markersize=2, zorder=3)
    entries: dict[str, Artist] = {"Realized": line}
    values = np.r_[realized["realized"], scores.estimate.loc[shown, _methods(findings)].to_numpy().ravel()]
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    for method in _methods(findings):
        (line,) = axes.plot(cases["chunk"], scores.estimate.loc[shown, method], **look(run, method, **style))
        entries[run.label(method)] = line
        lower, upper = scores.lower.loc[shown, method], scores.upper.loc[shown, method]
        if method == findings.focus and lower.notna().any():
            band = axes.fill_between(
                cases["chunk"], lower, upper, color=line.get_color(), alpha=0.18, linewidth=0
            )
            entries[f"{wording.interval_name(run)} of {run.label(method)}"] = band
    if high > low:  # A wide interval must not flatten the lines.
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - _HEADROOM * (high - low)), min(top, high + _HEADROOM * (high - low)))
    axes.set_xmargin(0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(False)
    return entries
