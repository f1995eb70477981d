"""The realized and the estimated metric, chunk by chunk."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.study import Analysis, Study
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.lines import Lines
from pape.experiments.reporting.figures.plotting import TEST_SET_GREY, Drawing, elide
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.text import published, wording
from pape.experiments.reporting.text.published_figures import is_of_figure, scenario_note

MOST_PANELS = 18
_HEADROOM = 0.5
_SERIES = [*SCENARIO, "metric"]
_SHADES = {"Reference": "#dedede", "Production": "#eaf3fb"}
_LEGEND_NOTE = "Only production is estimated. The test set's line is the metric on the whole reference."
_INTERVAL_NOTE = "A wide interval may run off the plot."


def timeline(analysis: Analysis, lines: Lines) -> Drawing | None:
    """The paper's figure 1: one scenario. It has PAPE alone, and no interval."""
    series = _longest(analysis, lines.main, analysis.scores.cases, published.FIGURE_METRIC)
    methods = [lines.main] if lines.are_the_papers else _methods(analysis)
    figure = plotting.new_figure(analysis.view.width, 2.2)
    axes = figure.subplots()
    entries = _draw(axes, analysis, series, methods, with_interval=not lines.are_the_papers)
    plotting.add_legend(figure, list(entries.items()))
    axes.set(xlabel="Chunk", ylabel=metric_label(series["metric"]))
    notes = [f"Dataset {series['dataset']}, model {series['model']}.", _LEGEND_NOTE]
    notes.append(scenario_note(1, analysis, series.to_frame().T) if lines.are_the_papers else _INTERVAL_NOTE)
    notes += wording.notes_on(analysis, methods)
    return Drawing(lines.title("Realized and estimated performance, chunk by chunk"), figure, notes)


def streams(study: Study) -> Drawing | None:
    """A small panel for each dataset."""
    every = [
        (part, _longest(part, part.focus, cases, part.scores.metrics[0]))
        for part in study.parts
        if part.focus
        for _, cases in part.scores.cases[part.scores.offered[part.focus]].groupby("dataset")
    ]
    shown = every[:MOST_PANELS]
    figure, panels, columns = plotting.new_panels(study.view.width, len(shown), 1.25)
    entries: dict[str, Artist] = {}
    for axes, (part, series) in zip(panels, shown, strict=True):
        entries |= _draw(axes, part, series, _methods(part), with_interval=True, marker="")
        axes.set_title(f"{elide(series['dataset'], 1.1)}: {metric_label(series['metric'])}", loc="left")
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    for axes in panels[-columns:]:
        axes.set_xlabel("Chunk")
    plotting.add_legend(figure, list(entries.items()))
    models = dict.fromkeys(series["model"] for _, series in shown)
    notes = [f"Monitored model: {wording.listed(models, 'or')}.", _LEGEND_NOTE, _INTERVAL_NOTE]
    notes += [f"The first {MOST_PANELS} of {len(every)} datasets."] * (len(every) > MOST_PANELS)
    notes += dict.fromkeys(note for part, _ in shown for note in wording.notes_on(part, _methods(part)))
    return Drawing("Realized and estimated performance on each dataset", figure, notes)


def _methods(analysis: Analysis) -> list[str]:
    """The baseline, and then the focus."""
    return list(dict.fromkeys(filter(None, [analysis.baseline, analysis.focus])))


def _longest(analysis: Analysis, method: str, cases: pd.DataFrame, metric: str) -> pd.Series:
    """The scenario and metric to show: the paper's if the run has it. The choice never looks at an error."""
    cases = cases[analysis.scores.offered.loc[cases.index, method]]
    every = cases.groupby(_SERIES).size().reset_index(name="length")
    has_model = every["model"] == published.FIGURE_MODEL
    merits = list(
        zip(every["metric"] == metric, is_of_figure(1, every), every["length"], has_model, strict=True)
    )
    return every.loc[merits.index(max(merits)), _SERIES]


def _draw(
    axes: Axes,
    analysis: Analysis,
    series: pd.Series,
    methods: list[str],
    with_interval: bool,
    **style: Any,
) -> dict[str, Artist]:
    """The last of `methods` is the main one."""
    run = analysis.run
    scores = analysis.scores
    shown = (scores.cases[_SERIES] == series).all(axis=1)
    cases = scores.cases[shown]
    reference = run.timeline[(run.timeline[_SERIES] == series).all(axis=1)].sort_values("chunk")
    realized = pd.concat([reference, cases[["chunk", "realized"]]])

    (line,) = axes.plot(realized["chunk"], realized["realized"], "k.-", linewidth=0.6, markersize=2, zorder=3)
    entries: dict[str, Artist] = {"Realized": line}
    for method, own in plotting.line_styles(run, methods, methods[-1], size=0.7).items():
        (line,) = axes.plot(cases["chunk"], scores.estimate.loc[shown, method], **own | style)
        entries[wording.figure_label(analysis, method)] = line
    lower, upper = scores.lower.loc[shown, methods[-1]], scores.upper.loc[shown, methods[-1]]
    if with_interval and lower.notna().any():
        band = axes.fill_between(
            cases["chunk"], lower, upper, color=line.get_color(), alpha=0.18, linewidth=0
        )
        entries[f"{wording.interval_name(run)} of {run.label(methods[-1])}"] = band
    level = axes.axhline(cases["reference"].iloc[0], color=TEST_SET_GREY, linestyle="--", linewidth=0.8)
    entries.setdefault(published.NAMES["test_set"], level)
    for (name, shade), chunks in zip(_SHADES.items(), [reference["chunk"], cases["chunk"]], strict=True):
        if len(chunks) and not (name == "Production" and with_interval):  # the shade would muddy the band
            entries[name] = axes.axvspan(
                chunks.min() - 0.5, chunks.max() + 0.5, color=shade, linewidth=0, zorder=0
            )

    values = np.r_[realized["realized"], scores.estimate.loc[shown, methods].to_numpy().ravel()]
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    if high > low:  # A wide interval must not flatten the lines.
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - _HEADROOM * (high - low)), min(top, high + _HEADROOM * (high - low)))
    axes.set_xmargin(0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(False)
    return entries
