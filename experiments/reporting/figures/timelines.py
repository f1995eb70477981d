"""The realized and the estimated metric, chunk by chunk."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.study import Analysis, Study
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.plotting import TEST_SET_GREY, Drawing, elide, style_of
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.text import wording

PUBLISHED_DATASET = "income_CA"
PUBLISHED_MODEL = "lightgbm"
MOST_PANELS = 18
_HEADROOM = 0.5
_SERIES = [*SCENARIO, "metric"]
_SHADED = (
    "The grey part is the reference, and the dashed line is the metric on all of it. "
    "A wide interval may run off the plot."
)


def timeline(analysis: Analysis) -> Drawing | None:
    """The paper's figure 1: one scenario."""
    series = _longest(analysis, analysis.scores.cases, "roc_auc")
    figure = plotting.new_figure(analysis.view.width, 2.2)
    axes = figure.subplots()
    plotting.add_legend(figure, list(_draw(axes, analysis, series, markersize=2.5).items()))
    axes.set(xlabel="Chunk", ylabel=metric_label(series["metric"]))
    notes = [f"Dataset {series['dataset']}, model {series['model']}.", _SHADED]
    notes += wording.notes_on(analysis, _methods(analysis))
    return Drawing("Realized and estimated performance, chunk by chunk", figure, notes)


def streams(study: Study) -> Drawing | None:
    """A small panel for each dataset."""
    every = [
        (part, _longest(part, cases, part.scores.metrics[0]))
        for part in study.parts
        if part.focus
        for _, cases in part.scores.cases[part.scores.offered[part.focus]].groupby("dataset")
    ]
    shown = every[:MOST_PANELS]
    figure, panels, columns = plotting.new_panels(study.view.width, len(shown), 1.25)
    entries: dict[str, Artist] = {}
    for axes, (part, series) in zip(panels, shown, strict=True):
        entries |= _draw(axes, part, series, marker="", linewidth=0.9)
        axes.set_title(f"{elide(series['dataset'], 1.1)}: {metric_label(series['metric'])}", loc="left")
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    for axes in panels[-columns:]:
        axes.set_xlabel("Chunk")
    plotting.add_legend(figure, list(entries.items()))
    models = dict.fromkeys(series["model"] for _, series in shown)
    notes = [f"Monitored model: {wording.listed(models, 'or')}.", _SHADED]
    notes += [f"The first {MOST_PANELS} of {len(every)} datasets."] * (len(every) > MOST_PANELS)
    notes += dict.fromkeys(note for part, _ in shown for note in wording.notes_on(part, _methods(part)))
    return Drawing("Realized and estimated performance on each dataset", figure, notes)


def _methods(analysis: Analysis) -> list[str]:
    return list(dict.fromkeys(filter(None, [analysis.baseline, analysis.focus])))


def _longest(analysis: Analysis, cases: pd.DataFrame, metric: str) -> pd.Series:
    """The scenario and metric to show. The choice never looks at an error."""
    lengths = cases[analysis.scores.offered.loc[cases.index, analysis.focus]].groupby(_SERIES).size()
    best = max(
        lengths.index,
        key=lambda k: (k[3] == metric, k[0] == PUBLISHED_DATASET, lengths[k], k[1] == PUBLISHED_MODEL),
    )
    return pd.Series(best, _SERIES)


def _draw(axes: Axes, analysis: Analysis, series: pd.Series, **style: object) -> dict[str, Artist]:
    run = analysis.run
    scores = analysis.scores
    shown = (scores.cases[_SERIES] == series).all(axis=1)
    cases = scores.cases[shown]
    reference = run.timeline[(run.timeline[_SERIES] == series).all(axis=1)].sort_values("chunk")
    realized = pd.concat([reference, cases[["chunk", "realized"]]])
    if len(reference):
        first, last = reference["chunk"].agg(["min", "max"])
        axes.axvspan(first - 0.5, last + 0.5, color="#ececec", linewidth=0, zorder=0)
    axes.axhline(cases["reference"].iloc[0], color=TEST_SET_GREY, linestyle="--", linewidth=0.7)

    (line,) = axes.plot(realized["chunk"], realized["realized"], "k.-", linewidth=0.7, markersize=2, zorder=3)
    entries: dict[str, Artist] = {"Realized": line}
    values = np.r_[realized["realized"], scores.estimate.loc[shown, _methods(analysis)].to_numpy().ravel()]
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    for method in _methods(analysis):
        (line,) = axes.plot(
            cases["chunk"], scores.estimate.loc[shown, method], **style_of(run, method, **style)
        )
        entries[wording.figure_label(analysis, method)] = line
        lower, upper = scores.lower.loc[shown, method], scores.upper.loc[shown, method]
        if method == analysis.focus and lower.notna().any():
            colour = line.get_color()
            band = axes.fill_between(cases["chunk"], lower, upper, color=colour, alpha=0.18, linewidth=0)
            entries[f"{wording.interval_name(run)} of {run.label(method)}"] = band
    if high > low:  # A wide interval must not flatten the lines.
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - _HEADROOM * (high - low)), min(top, high + _HEADROOM * (high - low)))
    axes.set_xmargin(0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(False)
    return entries
