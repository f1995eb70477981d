"""Figures that set the methods side by side on their mean NMAE."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pape.experiments.reporting import cells
from pape.experiments.reporting.comparisons import CHANGE
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.style import GREY, Drawing, label_log_axis, look, new_figure, short

_ROW_HEIGHT = 0.2  # inches
_SHORTEST_TIME = 1e-6  # seconds: a clock may read zero, which a logarithmic axis cannot show


def leaderboard(findings: Findings) -> Drawing | None:
    board = _drawable(findings)
    if board.empty:
        return None
    paired = findings.baseline in board.index and len(board) > 1
    figure = new_figure(0.8 + _ROW_HEIGHT * len(board))
    panels = figure.subplots(1, 1 + paired, sharey=True, squeeze=False)[0]
    _forest(panels[0], findings, board[["nmae", "nmae_lower", "nmae_upper"]])
    panels[0].set(xlabel="Mean NMAE (lower is better)", xscale="log")
    label_log_axis(panels[0].xaxis, gap=0.12)
    _write_beside(panels[0], [cells.number(value) for value in board["nmae"]])
    if findings.baseline and paired:
        board.loc[findings.baseline, "change"] = 0
        _forest(panels[1], findings, 1 + board[CHANGE])
        panels[1].set(
            xlabel=f"Paired change against {short(findings.run.label(findings.baseline))}", xscale="log"
        )
        _label_as_change(panels[1])
        _write_beside(panels[1], [cells.number(value, "+.1%") if value else "" for value in board["change"]])
    notes = [f"{findings.mean_nmae_label}.", findings.resampling_note, *_notes(findings, board)]
    return Drawing("Leaderboard", figure, notes)


def ablation(findings: Findings) -> Drawing | None:
    contrasts = findings.variant_contrasts
    contrasts = contrasts[contrasts["method"].isin(findings.answering) & np.isfinite(contrasts["change"])]
    if contrasts.empty:
        return None
    families = dict(list(contrasts.set_index("method").groupby("against", sort=False)))
    figure = new_figure(0.5 + 0.45 * len(families) + _ROW_HEIGHT * len(contrasts))
    heights = [len(family) + 0.2 for family in families.values()]
    panels = figure.subplots(len(families), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    nmae = findings.leaderboard.set_index("method")["nmae"]
    for axes, (parent, family) in zip(panels, families.items(), strict=True):
        _forest(axes, findings, 1 + family[CHANGE])
        axes.set_title(f"Against {short(findings.label(parent))}, at {nmae[parent]:.3f}", loc="left")
        _write_beside(axes, [cells.change(*row) for row in family[CHANGE].to_numpy()])
    panels[-1].set(xscale="log", xlabel="Change in mean NMAE (lower is better)")
    for axes in panels:
        _label_as_change(axes)
    notes = [
        f"{findings.mean_nmae_label}.",
        findings.resampling_note,
        *findings.notes_on([*families, *contrasts["method"]]),
    ]
    return Drawing("What each part contributes", figure, notes)


def error_against_cost(findings: Findings) -> Drawing | None:
    board = _drawable(findings).dropna(subset="seconds_per_chunk")
    board = board[[not findings.is_oracle(method) for method in board.index]]
    if len(board) < 2:
        return None
    board["cost"] = 1000 * board["seconds_per_chunk"].clip(lower=_SHORTEST_TIME)
    figure = new_figure(max(2.8, 0.5 + 0.16 * len(board)))
    axes = figure.subplots()
    frontier = board.sort_values("cost")
    axes.step(frontier["cost"], frontier["nmae"].cummin(), where="post", color="#cccccc", linewidth=0.8)
    handles = [
        axes.plot(row.cost, row.nmae, **look(findings, row.Index, linestyle="", markersize=6))[0]
        for row in board.itertuples()
    ]
    axes.set(
        xscale="log", yscale="log", xlabel="CPU milliseconds a chunk, fitting included", ylabel="Mean NMAE"
    )
    label_log_axis(axes.xaxis)
    label_log_axis(axes.yaxis)
    figure.legend(
        handles, [short(findings.label(method)) for method in board.index], loc="outside right upper"
    )
    notes = [f"{findings.mean_nmae_label}.", "The line is the lowest error to be had at each cost."]
    return Drawing("Error against cost", figure, notes + _notes(findings, board))


def _drawable(findings: Findings) -> pd.DataFrame:
    board = findings.leaderboard.set_index("method")
    return board[board.index.isin(findings.answering) & np.isfinite(board["nmae"])].copy()


def _notes(findings: Findings, board: pd.DataFrame) -> list[str]:
    absent = [key for key in findings.methods if key not in board.index and not findings.is_oracle(key)]
    left_out = [f"Not shown: {', '.join(map(findings.label_of_mean, absent))}."] if absent else []
    return left_out + findings.notes_on([*board.index, *absent])


def _forest(axes: Axes, findings: Findings, intervals: pd.DataFrame) -> None:
    """A row for each method, from the top down, showing the three columns: a value and its bounds."""
    for row, (method, value, lower, upper) in enumerate(intervals.itertuples()):
        style = look(findings, method, markersize=5)
        axes.plot([lower, upper], [row, row], color=style["color"])
        axes.plot(value, row, **style)
    ranked = sum(not findings.is_oracle(method) for method in intervals.index)
    if 0 < ranked < len(intervals):
        axes.axhline(ranked - 0.5, color=GREY, linewidth=0.6, linestyle="--")
    axes.set_yticks(range(len(intervals)), [short(findings.label(method)) for method in intervals.index])
    axes.set_ylim(len(intervals) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def _write_beside(axes: Axes, texts: list[str]) -> None:
    for row, text in enumerate(texts):
        axes.text(1.02, row, text, va="center", fontsize=7, transform=axes.get_yaxis_transform())


def _label_as_change(axes: Axes) -> None:
    axes.axvline(1, color=GREY, linewidth=0.7, zorder=1)
    label_log_axis(axes.xaxis, gap=0.19)
    axes.xaxis.set_major_formatter(
        lambda ratio, _: "0" if np.isclose(ratio, 1) else f"{100 * (ratio - 1):+,g}%"
    )
