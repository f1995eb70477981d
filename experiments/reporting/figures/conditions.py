"""Where each method holds and where it breaks: a grid of methods by designed condition."""

import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.plotting import Drawing, elide
from pape.experiments.reporting.text import wording

# The values at which a cell is white, and at which it is strongest.
_NMAE_SHADES = (0.8, 8)
_SHORTFALL_SHADES = (0, 0.5)


def conditions(analysis: Analysis) -> Drawing | None:
    rows = analysis.breakdown[analysis.breakdown["by"] == "condition"]
    if rows.empty:
        return None

    def grid(statistic: str) -> pd.DataFrame:
        values = rows.pivot(index="method", columns="group", values=statistic)
        return values.reindex(index=analysis.answered, columns=rows["group"].unique()).dropna(how="all")

    nmae = grid("nmae")
    coverage = grid("coverage")
    warned = grid("warned_share")
    warned = warned[warned.gt(0).any(axis=1)]
    nmae_shade = _shade(np.log(nmae.clip(lower=0.1)), *np.log(_NMAE_SHADES))
    coverage_shade = _shade(analysis.run.confidence - coverage, *_SHORTFALL_SHADES)
    panels = [
        ("Mean NMAE", nmae, ".2f", "Oranges", nmae_shade),
        (f"Coverage of {wording.interval_name(analysis.run)}s", coverage, ".0%", "Oranges", coverage_shade),
        ("Estimates that came with a warning", warned, ".0%", "Blues", warned),
    ]
    panels = [panel for panel in panels if len(panel[1])]
    heights = [len(values) for _, values, *_ in panels]
    figure = plotting.new_figure(analysis.view.width, 0.85 + 0.22 * len(panels) + 0.17 * sum(heights))
    grids = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, values, spec, colours, shade) in zip(grids, panels, strict=True):
        axes.pcolormesh(colormaps[colours](0.85 * shade.to_numpy()), edgecolors="white", linewidth=0.8)
        _annotate(axes, analysis, values, spec, shade)
        axes.set_title(title, loc="left")
    names = [elide(name, 1.2) for name in nmae.columns]
    grids[-1].set_xticks(np.arange(len(names)) + 0.5, names, rotation=35, ha="right", rotation_mode="anchor")
    notes = ["Stronger orange is worse.", *wording.scope_notes(analysis.ranked_on)]
    notes += wording.notes_on(analysis, analysis.answered)
    return Drawing("Where each method holds and where it breaks", figure, notes)


def _shade(values: pd.DataFrame, lightest: float, darkest: float) -> pd.DataFrame:
    return ((values - lightest) / (darkest - lightest)).clip(0, 1)


def _annotate(axes: Axes, analysis: Analysis, values: pd.DataFrame, spec: str, shade: pd.DataFrame) -> None:
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        if not math.isnan(value):
            colour = "white" if shade.iat[row, column] > 0.65 else "black"
            text = axes.text(column + 0.5, row + 0.5, format(value, spec), color=colour)
            text.set(ha="center", va="center_baseline", fontsize=8, in_layout=False)
    ranked = sum(not analysis.run.is_oracle(method) for method in values.index)
    if 0 < ranked < len(values):
        axes.axhline(ranked, color="black", linewidth=0.6, linestyle="--")
    labels = [elide(wording.label_of_mean(analysis, key), 0.3 * analysis.view.width) for key in values.index]
    axes.set_yticks(np.arange(len(values)) + 0.5, labels)
    axes.set_ylim(len(values), 0)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
