"""Error against the number of labels, and against their delay."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from pape.experiments.label_policies import display_name
from pape.experiments.reporting.analysis.policies import ALL, audits_of
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.plotting import GREY, Drawing
from pape.experiments.reporting.text import wording
from pape.tracking.replay import NO_LABELS

_LEAST_TICK_GAP = 0.11  # of the axis
# A filled marker shows within the open one of the same method.
_CHOSEN: dict[str, Any] = {"linestyle": ":", "markerfacecolor": None, "markersize": 2.6}


def error_against_budget(study: Study) -> Drawing | None:
    rows = audits_of(study.by_policy)
    return _label_curves(study, rows, "budget", "Labels a chunk", "Error against the number of labels")


def error_against_delay(study: Study) -> Drawing | None:
    rows = study.by_policy[study.by_policy["delay"].notna()]
    has_error = rows["delay"] > 0  # With no delay, the chunk's own labels are known.
    rows = rows[(rows["budget"] == rows["budget"].min()) & has_error]
    return _label_curves(study, rows, "delay", "Delay, in chunks", "Error against the delay of the labels")


def _label_curves(study: Study, rows: pd.DataFrame, x: str, x_label: str, title: str) -> Drawing | None:
    rows = rows[(rows["group"] == ALL) & (rows["problem"] != ALL)]
    rows = rows[np.isfinite(rows["nmae"]) & (rows["nmae"] > 0)]
    uses_labels = rows["method"].isin(study.label_users)
    if rows.loc[uses_labels, x].nunique() < 2:
        return None
    problems = rows.loc[uses_labels, "problem"].unique()
    figure, panels, columns = plotting.new_panels(study.view.width, len(problems), 2.1)
    entries: dict[str, Artist] = {}
    styles = plotting.line_styles(study.run, rows.loc[uses_labels, "method"].unique(), study.focus)
    best = []
    for place, (axes, problem) in enumerate(zip(panels, problems, strict=True)):
        here = rows["problem"] == problem
        for method, points in rows[here & uses_labels].groupby("method", sort=False):
            for chosen, curve in _by_choice(points):
                style = styles[method] | (_CHOSEN if chosen else {})
                (line,) = axes.plot(curve[x], curve["nmae"], **style)
                entries[study.label(method) + ", chosen rows" * chosen] = line
        if len(unlabelled := _without_labels(study, problem)):
            line = axes.axhline(unlabelled.min(), color=GREY, linewidth=0.7, zorder=1.5)
            entries["The best without labels"] = line
            best.append(study.label(unlabelled.idxmin()) + f" on {problem} problems" * (len(problems) > 1))
        axes.set_xscale("function", functions=(_signed_root, lambda root: root * np.abs(root)))
        ticks = _spaced(np.unique(rows.loc[here & uses_labels, x]))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(title=problem.capitalize(), xlabel=x_label, yscale="log")
        axes.set_ylabel("" if place % columns else "Mean NMAE")
        plotting.label_log_axis(axes.yaxis)
    plotting.add_legend(figure, list(entries.items()))
    notes = ["The horizontal axis is in square roots.", *wording.scope_notes(study.scores)]
    notes += [f"The best without labels is {wording.listed(best)}."] if best else []
    missing = rows.loc[uses_labels & (rows["missing_share"] > 0), "method"].unique()
    if len(missing):
        names = wording.listed(map(study.label, missing))
        notes.append(f"{names} missed cases, each charged the worst possible error.")
    return Drawing(title, figure, notes)


def _without_labels(study: Study, problem: str) -> pd.Series:
    """The NMAE of the methods that the verdict ranks without labels. A tracker that got none is one of them."""
    rows = study.by_policy[(study.by_policy["group"] == ALL) & (study.by_policy["problem"] == problem)]
    rows = rows[(rows["labels"] == display_name(NO_LABELS)) | ~rows["method"].isin(study.label_users)]
    ranked = [key for key in study.methods if not study.run.is_oracle(key)]
    rows = rows[rows["method"].isin(ranked) & np.isfinite(rows["nmae"]) & (rows["nmae"] > 0)]
    return rows.set_index("method")["nmae"]


def _by_choice(points: pd.DataFrame) -> list[tuple[bool, pd.DataFrame]]:
    """The curve with random rows, and that with chosen rows unless the method made no choice of its own."""
    points = points.sort_values(["budget", "delay"])
    random = points[points["choice"] == "random"]
    chosen = points[points["choice"] != "random"]
    curves = [(False, random)] if len(random) else []
    if not chosen["nmae"].isin(random["nmae"]).all():
        curves.append((True, pd.concat([random[random["budget"] == 0], chosen])))
    return curves


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _spaced(values: np.ndarray) -> list[float]:
    kept = [values[0]]
    gap = _LEAST_TICK_GAP * np.ptp(np.sqrt(values))
    for value in values[1:]:
        if np.sqrt(value) - np.sqrt(kept[-1]) >= gap:
            kept.append(value)
    return kept
