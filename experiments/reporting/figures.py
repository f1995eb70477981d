"""Draw the figures that a run asks for."""

from collections.abc import Callable
from pathlib import Path

import matplotlib.style

from pape.errors import InputError
from pape.experiments.reporting import condition_figure, curve_figures, ranking_figures
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.style import SETTINGS, Drawing

ALWAYS = ["leaderboard", "error_against_cost"]

# Each returns None when the run holds nothing for it to show.
FIGURES: dict[str, Callable[[Findings], Drawing | None]] = {
    "leaderboard": ranking_figures.leaderboard,
    "error_against_cost": ranking_figures.error_against_cost,
    "timeline": curve_figures.timeline,
    "error_by_change": curve_figures.error_by_change,
    "chunk_size": curve_figures.chunk_size,
    "by_strength": curve_figures.by_strength,
    "conditions": condition_figure.conditions,
    "ablation": ranking_figures.ablation,
}


def write_figures(findings: Findings, folder: Path) -> dict[str, str]:
    """Write each figure as PNG and PDF, remove those of an earlier run, and return the titles by name."""
    wanted = [*ALWAYS, *findings.run.manifest.get("figures", [])]
    if unknown := [name for name in wanted if name not in FIGURES]:
        raise InputError(f"There is no figure {unknown[0]!r}. Choose from {', '.join(FIGURES)}.")
    for name in FIGURES:
        for suffix in ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)

    titles = {}
    with matplotlib.style.context(["default", SETTINGS]):
        for name, draw in FIGURES.items():
            if name in wanted and findings.answering and (drawing := draw(findings)):
                drawing.notes.insert(0, findings.run.data_note)
                drawing.save(folder / name)
                titles[name] = drawing.title
    return titles
