"""A run beside the paper's figures 1 and 3: the scenario that each shows, and how the run differs from it."""

import pandas as pd

from pape.experiments.reporting.analysis.breakdowns import mae_by_size
from pape.experiments.reporting.analysis.cases import Scores
from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.text import formats, published, wording
from pape.experiments.reporting.text.published import FIGURE_3, FIGURE_3_SIZES, FIGURE_3_STEP, FIGURE_METRIC
from pape.experiments.reporting.text.table import TextTable


def is_of_figure(number: int, cases: pd.DataFrame) -> pd.Series:
    dataset = f"{published.FIGURE_TASKS[number]}_{published.FIGURE_STATE}"
    return (cases["dataset"] == dataset) & (cases["model"] == published.FIGURE_MODEL)


def scenario_note(number: int, analysis: Analysis, cases: pd.DataFrame) -> str:
    """Whether `cases` are those of the paper's figure."""
    task = published.FIGURE_TASKS[number]
    shows = f"The paper's figure {number} shows AUROC for LightGBM on {task} in California."
    if not is_of_figure(number, cases).all():
        return f"{shows} The data here is not the paper's."
    changed = published.departures(analysis.run.manifest.get("config", {}))
    if changed := [key for key in changed if (number, key) != (3, "chunks")]:
        return f"{shows} This is that scenario, but these settings are not the paper's: {', '.join(changed)}."
    return f"{shows} This is that scenario."


def scores_of_figure_3(analysis: Analysis) -> Scores:
    """Those of the paper's scenario, or all if the run lacks it."""
    same = is_of_figure(3, analysis.scores.cases)
    return analysis.scores.where(same) if same.any() else analysis.scores


def figure_3_notes(analysis: Analysis, cases: pd.DataFrame) -> list[str]:
    step = analysis.run.manifest.get("protocol", {}).get("chunks", {}).get("step")
    spacing = f"A chunk starts every {step:,} rows" if step else "Chunks do not overlap"
    note = (
        f"{spacing}, as in the paper."
        if step == FIGURE_3_STEP
        else f"{spacing}; in the paper, one starts every {FIGURE_3_STEP:,}."
    )
    if sorted(cases["size"].unique()) != FIGURE_3_SIZES:
        note += f" The paper's sizes are {wording.listed([f'{size:,}' for size in FIGURE_3_SIZES])}."
    return [note, scenario_note(3, analysis, cases)]


def figure_3_table(analysis: Analysis) -> TextTable:
    """Each method's row, and below it the published one."""
    scores = scores_of_figure_3(analysis)
    errors = mae_by_size(scores).get(FIGURE_METRIC, pd.DataFrame())
    sizes = sorted({*errors.index, *FIGURE_3_SIZES})

    def cells(by_size: pd.Series) -> list[str]:
        return [formats.number(error, ".4f") for error in by_size.reindex(sizes)]

    ran = [key for key in analysis.answered if key in errors and errors[key].notna().any()]
    rows = []
    for key in dict.fromkeys([*FIGURE_3, *ran]) if ran else []:
        if key in ran:
            rows.append([wording.label(analysis, key), "this run", *cells(errors[key])])
        if key in FIGURE_3:
            rows.append([published.NAMES[key], "published", *cells(pd.Series(FIGURE_3[key], FIGURE_3_SIZES))])
    notes = [
        wording.data_note(analysis),
        wording.extent_note(scores.cases),
        *figure_3_notes(analysis, scores.cases),
        published.FIGURE_3_SOURCE,
        *wording.notes_on(analysis, ran),
    ]
    header = ["Method", "Source", *(f"{size:,}" for size in sizes)]
    title = "MAE of AUROC by rows in a chunk, beside the published values"
    return TextTable("chunk_size", title, header, rows, notes, text_columns=2)
