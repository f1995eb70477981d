"""Figures that set the methods side by side on their mean NMAE."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pape.experiments.reporting.analysis.comparisons import CHANGE
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.analysis.measures import NMAE
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures.style import (
    GREY,
    Drawing,
    add_legend,
    folded,
    label_log_axis,
    look,
    new_figure,
    short,
)
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.text import formats, wording
from pape.experiments.reporting.text.study_tables import variant_notes

_ROW_HEIGHT = 0.18  # inches
_SHORTEST_TIME = 1e-6  # seconds: a clock may read zero, which a logarithmic axis cannot show
_TWO_PANELS = 4.5  # inches
_ROUND_CHANGES = {
    "+": [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 50, 100, 200, 500, 1000, 10_000],
    "\N{MINUS SIGN}": [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 50, 75, 90, 99],
}


def leaderboard(findings: Findings) -> Drawing | None:
    board, width = _drawable(findings), findings.view.width
    if board.empty:
        return None
    paired = findings.baseline in board.index and len(board) > 1 and width >= _TWO_PANELS
    figure = new_figure(width, 0.6 + _ROW_HEIGHT * len(board))
    panels = figure.subplots(1, 1 + paired, squeeze=False)[0]
    _forest(panels[0], findings.run, board[NMAE], findings.focus)
    _name_rows(panels[0], [wording.label(findings, key) for key in board.index], width)
    panels[0].set(xlabel="Mean NMAE", xscale="log")
    label_log_axis(panels[0].xaxis, gap=0.2)
    _write_beside(panels[0], [formats.number(value) for value in board["nmae"]])
    if findings.baseline and paired:
        board.loc[findings.baseline, "change"] = 0
        _forest(panels[1], findings.run, 1 + board[CHANGE], findings.focus)
        panels[1].set(xlabel=f"Against {short(findings.run.label(findings.baseline), 1.3)}", xscale="log")
        _label_as_change(panels[1], gap=0.24)
        _write_beside(
            panels[1], [formats.number(value, "+.1%") if value else "" for value in board["change"]]
        )
    notes = [
        f"{wording.mean_note(findings.ranked_on)} Lower is better.",
        wording.resampling_note(findings.ranked_on),
    ]
    return Drawing("Leaderboard", figure, notes + _notes(findings, board))


def ablation(findings: Findings) -> Drawing | None:
    contrasts, width = findings.ablations, findings.view.width
    contrasts = contrasts[contrasts["method"].isin(findings.answering) & np.isfinite(contrasts["change"])]
    if contrasts.empty:
        return None
    families = dict(list(contrasts.set_index("method").groupby("against", sort=False)))
    figure = new_figure(width, 0.45 + 0.3 * len(families) + _ROW_HEIGHT * len(contrasts))
    heights = [len(family) + 0.2 for family in families.values()]
    panels = figure.subplots(len(families), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    nmae = findings.leaderboard.set_index("method")["nmae"]
    for axes, (parent, family) in zip(panels, families.items(), strict=True):
        _forest(axes, findings.run, 1 + family[CHANGE], findings.focus)
        _name_rows(axes, [wording.label(findings, key) for key in family.index], width)
        axes.set_title(
            f"Against {short(wording.label(findings, parent), 0.28 * width)}, at {nmae[parent]:.3f}",
            loc="right",
        )
        _write_beside(axes, [formats.number(value, "+.1%") for value in family["change"]])
    panels[-1].set(xscale="log", xlabel="Change in mean NMAE")
    for axes in panels:
        _label_as_change(axes, gap=1 / width)
    notes = [
        f"{wording.mean_note(findings.ranked_on)} Lower is better.",
        wording.resampling_note(findings.ranked_on),
    ]
    return Drawing(
        "What each part contributes",
        figure,
        notes + wording.notes_on(findings, [*families, *contrasts["method"]]),
    )


def variants(study: Study) -> Drawing | None:
    table, width = (
        study.variants[np.isfinite(study.variants["nmae"].astype(float))].set_index("method"),
        study.view.width,
    )
    if table.empty:
        return None
    figure = new_figure(width, 0.6 + _ROW_HEIGHT * len(table))
    panels = figure.subplots(1, 1 + (width >= _TWO_PANELS), squeeze=False)[0]
    word = "selected" if study.view.select_on else "best"
    _forest(panels[0], study.run, table[NMAE], None)
    _name_rows(panels[0], [study.label(key) for key in table.index], width)
    panels[0].set(xlabel="Mean NMAE", xscale="log")
    label_log_axis(panels[0].xaxis, gap=0.2)
    _write_beside(panels[0], [formats.number(value) for value in table["nmae"]])
    for axes in panels[1:]:
        _forest(axes, study.run, 1 + table[CHANGE].fillna({"change": 0}), None)
        axes.set(xlabel=f"Against the {word}", xscale="log")
        _label_as_change(axes, gap=0.24)
        _write_beside(axes, [word if row.selected else f"{row.change:+.1%}" for row in table.itertuples()])
    return Drawing("Each variant of a method's settings", figure, variant_notes(study))


def error_against_cost(findings: Findings) -> Drawing | None:
    board = _drawable(findings).dropna(subset="seconds_per_chunk")
    board = board[board.index.isin(findings.contestants)]
    if len(board) < 2:
        return None
    board["cost"] = 1000 * board["seconds_per_chunk"].clip(lower=_SHORTEST_TIME)
    figure = new_figure(findings.view.width, 2.3)
    axes = figure.subplots()
    frontier = board.sort_values("cost")
    axes.step(frontier["cost"], frontier["nmae"].cummin(), where="post", color="#cccccc", linewidth=0.8)
    entries: list[tuple[str, Artist]] = [
        (
            wording.label(findings, key),
            axes.plot(cost, nmae, **look(findings.run, key, linestyle="", markersize=6))[0],
        )
        for key, cost, nmae in board[["cost", "nmae"]].itertuples()
    ]
    x_label = folded("CPU milliseconds a chunk, fitting included", findings.view.width - 0.5)
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel="Mean NMAE")
    label_log_axis(axes.xaxis, gap=0.5 / findings.view.width)
    label_log_axis(axes.yaxis)
    add_legend(figure, entries)
    notes = [wording.mean_note(findings.ranked_on), "The line is the lowest error to be had at each cost."]
    return Drawing("Error against cost", figure, notes + _notes(findings, board))


def _drawable(findings: Findings) -> pd.DataFrame:
    board = findings.leaderboard.set_index("method")
    comparable = board.index.isin(findings.answering) & board.index.isin(findings.ranked_on.complete_methods)
    return board[comparable & np.isfinite(board["nmae"])].copy()


def _notes(findings: Findings, board: pd.DataFrame) -> list[str]:
    absent = [key for key in findings.contestants if key not in board.index]
    left_out = (
        [f"Not shown: {wording.listed(wording.label_of_mean(findings, key) for key in absent)}."]
        if absent
        else []
    )
    return left_out + wording.notes_on(findings, [*board.index, *absent])


def _forest(axes: Axes, run: Run, intervals: pd.DataFrame, focus: str | None) -> None:
    """A row for each method, from the top down, showing the three columns: a value and its bounds."""
    for row, (method, value, lower, upper) in enumerate(intervals.itertuples()):
        style = look(run, method, markersize=4.5, linestyle="-")
        axes.plot([lower, value, upper], [row] * 3, markevery=[1], **style)
        if method == focus:
            axes.axhspan(row - 0.5, row + 0.5, color="#fdf5dc", linewidth=0, zorder=0)
    ranked = sum(run.origin(method) != "oracle" for method in intervals.index)
    if 0 < ranked < len(intervals):
        axes.axhline(ranked - 0.5, color=GREY, linewidth=0.6, linestyle="--")
    axes.set(yticks=[], ylim=(len(intervals) - 0.4, -0.6))


def _name_rows(axes: Axes, labels: list[str], width: float) -> None:
    for row, label in enumerate(labels):
        axes.annotate(
            short(label, 0.38 * width),
            (0, row),
            (-4, 0),
            axes.get_yaxis_transform(),
            "offset points",
            ha="right",
            va="center",
            fontsize=8.5,
        )


def _write_beside(axes: Axes, texts: list[str]) -> None:
    for row, text in enumerate(texts):
        axes.text(
            1.02,
            row,
            text.replace("-", "\N{MINUS SIGN}"),
            va="center",
            fontsize=8,
            transform=axes.get_yaxis_transform(),
        )


def _label_as_change(axes: Axes, gap: float) -> None:
    """Round changes, from no change outwards, at least `gap` of the axis apart."""
    axes.axvline(1, color=GREY, linewidth=0.7, zorder=1)
    low, high = axes.get_xlim()
    ticks = {1.0: "0"}
    for sign, percents in _ROUND_CHANGES.items():
        last = 1.0
        for percent in percents:
            ratio = 1 + (percent if sign == "+" else -percent) / 100
            if low <= ratio <= high and abs(np.log(ratio / last)) >= gap * np.log(high / low):
                ticks[last := ratio] = f"{sign}{percent:,g}%"
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.minorticks_off()
