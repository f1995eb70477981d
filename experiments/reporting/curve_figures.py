"""The paper's three figures, and error against the designed strength of shift."""

import math

import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pape.experiments.reporting.breakdowns import (
    FEWEST_IN_WINDOW,
    OCTAVES,
    octaves_of_change,
    windows_of_change,
)
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.scoring import metric_label
from pape.experiments.reporting.style import (
    GREY,
    TEST_SET_GREY,
    Drawing,
    add_legend,
    label_log_axis,
    look,
    new_figure,
    short,
)

PUBLISHED_SCENARIO = ("income_CA", "lightgbm")
_USEFUL_WINDOWS = 4


def timeline(findings: Findings) -> Drawing | None:
    """Figure 1: one scenario, chunk by chunk."""
    method, scores = findings.featured, findings.scores
    if method is None:
        return None
    offered = scores.cases[scores.offered[method]]
    metric = "roc_auc" if (offered["metric"] == "roc_auc").any() else offered["metric"].iloc[0]
    lengths = offered[offered["metric"] == metric].groupby(SCENARIO).size()
    dataset, model, _ = max(
        lengths.index,
        key=lambda key: (key[:2] == PUBLISHED_SCENARIO, lengths[key], key[1] == PUBLISHED_SCENARIO[1]),
    )

    def in_scenario(table: pd.DataFrame) -> pd.Series:
        return (table["dataset"] == dataset) & (table["model"] == model) & (table["metric"] == metric)

    shown = scores.where(in_scenario(scores.cases))
    chunks = shown.cases["chunk"]
    reference = findings.run.timeline[in_scenario(findings.run.timeline)].sort_values("chunk")
    realized = pd.concat([reference, shown.cases])

    figure = new_figure(2.9)
    axes = figure.subplots()
    for name, period, colour in [
        ("Reference", reference["chunk"], "#ececec"),
        ("Production", chunks, "#fdf8ec"),
    ]:
        if len(period):
            axes.axvspan(period.min() - 0.5, period.max() + 0.5, color=colour, linewidth=0, zorder=0)
            middle = (period.min() + period.max()) / 2
            axes.text(middle, 1.01, name, ha="center", va="bottom", transform=axes.get_xaxis_transform())
    style = look(findings, method, markersize=2.5)
    handles: dict[str, Artist] = {
        "Realized": axes.plot(realized["chunk"], realized["realized"], "k.-", linewidth=0.7, markersize=3)[0],
        short(findings.label(method)): axes.plot(chunks, shown.estimate[method], **style)[0],
    }
    if shown.lower[method].notna().any():
        handles[f"Its {findings.interval_name}"] = axes.fill_between(
            chunks, shown.lower[method], shown.upper[method], color=style["color"], alpha=0.2, linewidth=0
        )
    handles["Test set (the whole reference)"] = axes.axhline(
        shown.cases["reference"].iloc[0], color=TEST_SET_GREY, linestyle="--"
    )
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=len(handles))
    axes.set(xlabel="Chunk", ylabel=metric_label(metric), xmargin=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid(False)
    notes = [f"Dataset {dataset}, model {model}.", *findings.notes_on([method])]
    return Drawing("Realized and estimated performance, chunk by chunk", figure, notes)


def error_by_change(findings: Findings) -> Drawing | None:
    """Figure 2: does a method follow the metric when it really moves?"""
    if findings.scores.cases["change"].isna().all():
        return None
    parts = {metric: findings.scores.of_metric(metric) for metric in findings.metrics}
    windows = {metric: windows_of_change(part) for metric, part in parts.items()}
    rule = f"Each point is a window of ± 1 SE that holds at least {FEWEST_IN_WINDOW} chunks."
    if too_small := any(len(counts) < _USEFUL_WINDOWS for _, counts in windows.values()):
        windows = {metric: octaves_of_change(part) for metric, part in parts.items()}
        rule = (
            f"This run is too small for the paper's windows of ± 1 SE and {FEWEST_IN_WINDOW} chunks. "
            "These double in width and leave no chunk out; points on short bars are noisy."
        )

    curves = {metric: nmae for metric, (nmae, _) in windows.items()}
    figure, panels, notes = _metric_panels(findings, curves, "Realized change, in SE", "NMAE")
    tallest = max(counts.max() for _, counts in windows.values())
    for axes, (_, counts) in zip(panels, windows.values(), strict=True):
        _draw_counts_behind(axes, counts, tallest, labelled=axes is panels[-1])
        if too_small:
            axes.set_xticks(range(len(OCTAVES)), list(OCTAVES))
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(7, integer=True))
    return Drawing("Error against the size of the realized change", figure, [rule, *notes])


def _draw_counts_behind(axes: Axes, counts: pd.Series, tallest: int, labelled: bool) -> None:
    behind = axes.twinx()
    behind.bar(counts.index, counts, color="#ececec", width=0.9)
    behind.set(yscale="log", ylim=(0.7, 2 * tallest))
    label_log_axis(behind.yaxis, gap=0.2)
    behind.tick_params(colors=GREY, labelright=labelled)
    behind.set_ylabel("Chunks in the window (bars)" if labelled else "", color=GREY)
    behind.grid(False)
    axes.set(zorder=1, facecolor="none")
    axes.grid(False)


def chunk_size(findings: Findings) -> Drawing | None:
    """Figure 3, for every metric."""
    cases = findings.scores.cases
    curves = _curves(findings, findings.scores.loss.mul(cases["se"], axis=0), cases["size"])
    if not curves:
        return None
    figure, panels, notes = _metric_panels(findings, curves, "Rows in a chunk", "MAE")
    for axes in panels:
        axes.set_xscale("log")
        label_log_axis(axes.xaxis, gap=0.15)
        axes.tick_params(axis="x", labelsize=6.5)
    return Drawing("Error against chunk size", figure, notes)


def by_strength(findings: Findings) -> Drawing | None:
    cases = findings.scores.cases
    strength = cases["strength"].where(cases["condition"].isin(["", "no shift", "covariate shift"]))
    curves = _curves(findings, findings.scores.loss, strength.mask(cases["condition"] == "no shift", 0))
    if not curves:
        return None
    figure, _, notes = _metric_panels(findings, curves, "Strength of covariate shift", "NMAE")
    return Drawing("Error against the designed strength of shift", figure, notes)


def _curves(findings: Findings, errors: pd.DataFrame, position: pd.Series) -> dict[str, pd.DataFrame]:
    means = errors.groupby([findings.scores.cases["metric"], position]).mean()
    return {metric: means.loc[metric] for metric in findings.metrics if metric in means.index}


def _metric_panels(
    findings: Findings, curves: dict[str, pd.DataFrame], x_label: str, y_label: str
) -> tuple[Figure, list[Axes], list[str]]:
    """A panel for each metric, with a line for each method."""
    # Variants have a figure of their own, and would bury the other lines.
    run = findings.run
    methods = [key for key in findings.answering if run.origin(key) != "variant" or not run.parent(key)]
    methods = methods or findings.answering
    columns = min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = new_figure(2.6 * rows)
    panels = []
    for place, (metric, errors) in enumerate(curves.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        for method in methods:
            if errors[method].notna().any():
                axes.plot(errors.index, errors[method], **look(findings, method), markersize=3.2)
        axes.set(title=metric_label(metric), xlabel=x_label, ylabel="" if place % columns else y_label)
        if (errors[methods] > 0).any(axis=None):
            axes.set_yscale("log", nonpositive="mask")
            label_log_axis(axes.yaxis)
        panels.append(axes)
    add_legend(figure, findings, methods)
    return figure, panels, [findings.extent_note, *findings.notes_on(methods)]
