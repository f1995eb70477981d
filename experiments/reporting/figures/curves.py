"""Error against the realized change, the chunk size and the strength of shift."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pape.experiments.reporting.analysis import breakdowns
from pape.experiments.reporting.analysis.breakdowns import DOUBLING_WINDOWS, FEWEST_IN_WINDOW
from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.plotting import GREY, Drawing, style_of
from pape.experiments.reporting.text import wording
from pape.experiments.reporting.text.published import FIGURE_3_SIZES, FIGURE_3_STEP

MOST_LINES = 6
_USEFUL_WINDOWS = 4


def error_by_change(analysis: Analysis) -> Drawing | None:
    """Figure 2: does a method follow the metric when it really moves?"""
    if analysis.scores.cases["change"].isna().all():
        return None
    parts = analysis.scores.by_metric
    windows = {metric: breakdowns.windows_of_change(part) for metric, part in parts.items()}
    rule = (
        f"The windows are the paper's: ± 1 SE around each whole number, while they hold at least "
        f"{FEWEST_IN_WINDOW} chunks. The last point is not in the paper, and holds all larger changes."
    )
    if too_small := any(len(counts) <= _USEFUL_WINDOWS for _, counts in windows.values()):
        windows = {metric: breakdowns.doubling_windows_of_change(part) for metric, part in parts.items()}
        rule = (
            f"This run is too small for the paper's windows of ± 1 SE and {FEWEST_IN_WINDOW} chunks. "
            "These double in width and leave no chunk out; points on short bars are noisy."
        )

    curves = {metric: nmae for metric, (nmae, _) in windows.items()}
    figure, panels, notes = _metric_panels(analysis, curves, "Realized change, in SE", "NMAE")
    tallest = max(counts.max() for _, counts in windows.values())
    for axes, (_, counts) in zip(panels, windows.values(), strict=True):
        _draw_counts_behind(axes, counts, tallest, labelled=axes is panels[-1])
        if too_small:
            axes.set_xticks(range(len(DOUBLING_WINDOWS)), list(DOUBLING_WINDOWS))
        else:
            last = len(counts)
            centres = range(1, last - (last > 7), 1 + last // 7)
            axes.set_xticks([*centres, last], [*map(str, centres), f">{last}"])
    return Drawing("Error against the size of the realized change", figure, [rule, *notes])


def _draw_counts_behind(axes: Axes, counts: pd.Series, tallest: int, labelled: bool) -> None:
    behind = axes.twinx()
    behind.bar(counts.index, counts, color="#ececec", width=0.9)
    behind.set(yscale="log", ylim=(0.7, 2 * tallest))
    plotting.label_log_axis(behind.yaxis, gap=0.2)
    behind.tick_params(colors=GREY)
    behind.set_ylabel("Chunks (bars)", color=GREY)
    behind.yaxis.set_visible(labelled)
    behind.grid(False)
    axes.set(zorder=1, facecolor="none")
    axes.grid(False)


def chunk_size(analysis: Analysis) -> Drawing | None:
    """Figure 3, for every metric."""
    cases = analysis.scores.cases
    curves = _curves(analysis, analysis.scores.loss.mul(cases["se"], axis=0), cases["size"])
    if not curves:
        return None
    figure, panels, notes = _metric_panels(analysis, curves, "Rows in a chunk", "MAE")
    for axes in panels:
        axes.set_xscale("log")
        plotting.label_log_axis(axes.xaxis, gap=0.25)
    return Drawing("Error against chunk size", figure, [_against_figure_3(analysis), *notes])


def _against_figure_3(analysis: Analysis) -> str:
    step = analysis.run.manifest.get("protocol", {}).get("chunks", {}).get("step")
    spacing = f"A chunk starts every {step:,} rows" if step else "Chunks do not overlap"
    note = (
        f"{spacing}, as in the paper."
        if step == FIGURE_3_STEP
        else f"{spacing}; in the paper, one starts every {FIGURE_3_STEP:,}."
    )
    if sorted(analysis.scores.cases["size"].unique()) != FIGURE_3_SIZES:
        note += f" The paper's sizes are {wording.listed([f'{size:,}' for size in FIGURE_3_SIZES])}."
    return f"{note} The paper shows AUROC alone, for LightGBM on employment in California."


def by_strength(analysis: Analysis) -> Drawing | None:
    cases = analysis.scores.cases
    strength = cases["strength"].where(cases["condition"].isin(["", "no shift", "covariate shift"]))
    curves = _curves(analysis, analysis.scores.loss, strength.mask(cases["condition"] == "no shift", 0))
    if not curves:
        return None
    figure, _, notes = _metric_panels(analysis, curves, "Strength of covariate shift", "NMAE")
    return Drawing("Error against the designed strength of shift", figure, notes)


def _curves(analysis: Analysis, errors: pd.DataFrame, position: pd.Series) -> dict[str, pd.DataFrame]:
    means = errors.groupby([analysis.scores.cases["metric"], position]).mean()
    return {metric: means.loc[metric] for metric in analysis.scores.metrics if metric in means.index}


def lines_to_draw(analysis: Analysis) -> list[str]:
    """Those that the reader named; or else the focus, the baseline, the test set and the best of the rest."""
    if analysis.view.methods:
        return analysis.answered
    first = [analysis.focus, analysis.baseline, "test_set"]
    rest = sorted([*analysis.ranking, *analysis.methods], key=lambda key: bool(analysis.run.parent(key)))
    chosen = [key for key in dict.fromkeys([*first, *rest]) if key in analysis.answered][:MOST_LINES]
    return [key for key in analysis.answered if key in chosen]


def _metric_panels(
    analysis: Analysis, curves: dict[str, pd.DataFrame], x_label: str, y_label: str
) -> tuple[Figure, list[Axes], list[str]]:
    """A panel for each metric, with a line for each of a few methods."""
    methods = lines_to_draw(analysis)
    styles = {key: style_of(analysis.run, key, markersize=3.2) for key in methods}
    styles[analysis.focus or methods[0]] |= {"linewidth": 1.8, "zorder": 3}
    figure, panels, columns = plotting.new_panels(analysis.view.width, len(curves), 1.9)
    for place, (axes, (metric, errors)) in enumerate(zip(panels, curves.items(), strict=True)):
        for method in methods:
            if errors[method].notna().any():
                axes.plot(errors.index, errors[method], **styles[method])
        axes.set(title=metric_label(metric), xlabel=x_label, ylabel="" if place % columns else y_label)
        if (errors[methods] > 0).any(axis=None):
            axes.set_yscale("log", nonpositive="mask")
            plotting.label_log_axis(axes.yaxis)
    plotting.add_legend(
        figure, [(wording.figure_label(analysis, key), Line2D([], [], **styles[key])) for key in methods]
    )
    notes = [wording.extent_note(analysis.scores.cases), *wording.notes_on(analysis, methods)]
    if others := [analysis.run.label(key) for key in analysis.answered if key not in methods]:
        notes.append(f"Not drawn: {wording.listed(others)}.")
    return figure, panels, notes
