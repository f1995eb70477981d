"""What labels buy: error against their number, and against their delay."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from pape.experiments.reporting.analysis.policies import ALL, EITHER
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures.style import (
    GREY,
    Drawing,
    add_legend,
    label_log_axis,
    look,
    new_panels,
)
from pape.experiments.reporting.text import wording

_LEAST_TICK_GAP = 0.11  # of the axis


def error_against_budget(study: Study) -> Drawing | None:
    rows = study.by_policy[study.by_policy["delay"].isna()]
    return _curves(study, rows, "budget", "Labels a chunk", "Error against the number of labels")


def error_against_delay(study: Study) -> Drawing | None:
    rows = study.by_policy[study.by_policy["delay"].notna()]
    rows = rows[
        (rows["budget"] == rows["budget"].min()) & (rows["delay"] > 0)
    ]  # with no delay there is no error
    return _curves(study, rows, "delay", "Delay, in chunks", "Error against the delay of the labels")


def _curves(study: Study, rows: pd.DataFrame, x: str, x_label: str, title: str) -> Drawing | None:
    rows = rows[
        (rows["group"] == ALL) & (rows["problem"] != ALL) & np.isfinite(rows["nmae"]) & (rows["nmae"] > 0)
    ]
    uses_labels = rows["method"].isin(study.label_users)
    if rows.loc[uses_labels, x].nunique() < 2:
        return None
    problems = rows.loc[uses_labels, "problem"].unique()
    figure, panels, columns = new_panels(study.view.width, len(problems), 2.1)
    entries: dict[str, Artist] = {}
    best_free = []
    for place, (axes, problem) in enumerate(zip(panels, problems, strict=True)):
        here = rows["problem"] == problem
        for method, points in rows[here & uses_labels].groupby("method", sort=False):
            for chosen, curve in _by_choice(points):
                style = look(
                    study.run, method, markersize=3.2, linewidth=1.8 if method == study.focus else 1.1
                )
                style |= {"linestyle": ":", "markerfacecolor": "white"} if chosen else {}
                (entries[study.label(method) + ", chosen rows" * chosen],) = axes.plot(
                    curve[x], curve["nmae"], **style
                )
        free = rows[here & ~uses_labels & (rows["method"] != EITHER) & ~rows["method"].map(study.is_oracle)]
        if len(free):
            best = free.loc[free["nmae"].idxmin()]
            line = axes.axhline(best["nmae"], color=GREY, linestyle="--", linewidth=0.8)
            entries["Best label-free method"] = line
            best_free.append(study.label(best["method"]) + f" ({problem})" * (len(problems) > 1))
        axes.set_xscale("function", functions=(_signed_root, lambda root: root * np.abs(root)))
        axes.set_xticks(
            ticks := _spaced(np.unique(rows.loc[here & uses_labels, x])), [f"{tick:g}" for tick in ticks]
        )
        axes.set(
            title=problem.capitalize(),
            xlabel=x_label,
            ylabel="" if place % columns else "Mean NMAE",
            yscale="log",
        )
        label_log_axis(axes.yaxis)
    add_legend(figure, list(entries.items()))
    notes = [
        "The horizontal axis is in square roots.",
        wording.mean_note(study.scores),
        wording.extent_note(study.scores.cases),
    ]
    notes += [f"The best label-free method is {wording.listed(best_free)}."] if best_free else []
    missing = rows.loc[uses_labels & (rows["missing_share"] > 0), "method"].unique()
    notes += (
        [f"{wording.listed(map(study.label, missing))} missed cases, each charged the worst possible error."]
        if len(missing)
        else []
    )
    return Drawing(title, figure, notes)


def _by_choice(points: pd.DataFrame) -> list[tuple[bool, pd.DataFrame]]:
    """The curve with random rows, and that with chosen rows unless the method made no choice of its own."""
    points = points.sort_values(["budget", "delay"])
    random, chosen = points[points["choice"] == "random"], points[points["choice"] != "random"]
    curves = [(False, random)] if len(random) else []
    if not chosen["nmae"].isin(random["nmae"]).all():
        curves.append((True, pd.concat([random[random["budget"] == 0], chosen])))
    return curves


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _spaced(values: np.ndarray) -> list[float]:
    kept, gap = [values[0]], _LEAST_TICK_GAP * np.ptp(np.sqrt(values))
    for value in values[1:]:
        if np.sqrt(value) - np.sqrt(kept[-1]) >= gap:
            kept.append(value)
    return kept
