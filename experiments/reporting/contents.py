"""Every file of a report, in memory."""

import base64
from collections.abc import Iterable

import pandas as pd

import pape
from pape.base.spreadsheet import csv_text
from pape.experiments.reporting.analysis import breakdowns, comparisons, measures
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures.catalogue import draw_figures
from pape.experiments.reporting.files import LATEX_MARK, RESULTS, TERMINAL
from pape.experiments.reporting.text import latex, published, wording
from pape.experiments.reporting.text.page import render
from pape.experiments.reporting.text.sections import sections
from pape.experiments.reporting.text.table import Table, markdown, one_line, wrapped

_COLUMNS = {
    "summary": measures.SUMMARY_COLUMNS,
    "leaderboard": comparisons.LEADERBOARD_COLUMNS,
    "comparisons": comparisons.COMPARISON_COLUMNS,
    "breakdown": breakdowns.COLUMNS,
}


def build(study: Study) -> dict[str, bytes]:
    """By path within the folder. `RESULTS` is the page's main part, and `TERMINAL` is to be printed."""
    tables, verdicts, figures = sections(study), wording.verdicts(study), draw_figures(study)
    width = study.view.width

    def in_markdown(tables: Iterable[Table], *before: str) -> str:
        return "\n".join(
            [*(f"{markdown(text)}\n" for text in before), *(table.to_markdown() for table in tables)]
        )

    def in_latex(parts: Iterable[str], package: str = "booktabs") -> str:
        return (
            f"{LATEX_MARK} It fits {width:g} inches, and needs \\usepackage{{{package}}}\n"
            + latex.in_a_row(parts)
        )

    typeset = {table.name: latex.table(table, width) for table in [*tables.results, *tables.datasets]}
    files = {
        f"{name}.csv": csv_text(table, float_format="%.10g") for name, table in _statistics(study).items()
    }
    for name, shown in {
        "table": tables.main,
        "details": tables.rankings + tables.details,
        "datasets": tables.datasets,
    }.items():
        files[f"{name}.md"] = in_markdown(
            shown + tables.gaps * (name == "details"), *verdicts * (name == "table")
        )
        files[f"{name}.tex"] = in_latex(typeset[table.name] for table in shown)
    files |= {f"tables/{table.name}.tex": in_latex([typeset[table.name]]) for table in tables.results}
    files |= {f"figures/{figure.name}.txt": one_line(figure.caption) + "\n" for figure in figures}
    files["figures.tex"] = in_latex(
        (latex.figure(figure.name, figure.caption) for figure in figures), "graphicx"
    )
    files["references.bib"] = published.bibtex(pape.__version__)
    files[TERMINAL] = "\n\n".join(
        ["\n".join(map(wrapped, verdicts)), *(table.to_text() for table in tables.main)]
    )
    files[RESULTS] = render(
        "results",
        verdicts=verdicts,
        about=f"{wording.data_note(study)} {wording.extent_note(study.scores.cases)}",
        incomplete=len(study.run.failures) or (study.run.scenarios["status"] == "failed").any(),
        tables=tables,
        figures=[(figure, base64.b64encode(figure.png).decode()) for figure in figures],
        inches=width,
        downloads=[name for name in files if "/" not in name and name != TERMINAL],
        citation=published.CITATION,
        bibtex=files["references.bib"],
    )
    images = {
        f"figures/{figure.name}.{kind}": getattr(figure, kind)
        for figure in figures
        for kind in ("png", "pdf")
    }
    return {name: text.encode() for name, text in files.items()} | images


def _statistics(study: Study) -> dict[str, pd.DataFrame]:
    def stacked(name: str, columns: list[str]) -> pd.DataFrame:
        parts = study.every_findings if name in ("leaderboard", "comparisons") else study.parts
        tables = [
            getattr(part, name).assign(problem=part.problem or part.scores.cases["problem"].iloc[0])
            for part in parts
        ]
        return pd.concat(tables) if tables else pd.DataFrame(columns=[*columns, "problem"])

    always = {name: stacked(name, columns) for name, columns in _COLUMNS.items()}
    always |= {"datasets": study.by_dataset, "policies": study.by_policy}
    optional = {"labels_needed": study.labels_needed, "variants": study.variants}
    return always | {name: table for name, table in optional.items() if len(table)}
