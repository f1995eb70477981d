"""Rewrite the docs' result tables from `results/reference`. Each follows a line `<!-- table: NAME -->`."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from pape.experiments.reporting import Run
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.text.formats import number, with_interval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROBLEMS = ["binary", "multiclass", "regression"]
NAMES = {
    "test_set": "Test set",
    "cbpe": "CBPE",
    "cbpe_or_dle": "CBPE or DLE",
    "importance_weighting": "Importance weighting",
    "pape": "PAPE",
    "doubly_robust": "`DoublyRobust`",
    "tracker": "`Tracker`",
    "labels_alone": "Those labels alone",
    "ppi": "PPI++",
    "active_inference": "Active inference",
    "latest_labelled": "The latest labelled chunk",
}
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)*")

Table = Iterable[Sequence[str]]
TABLES: dict[str, Callable[[], Table]] = {}


def table(rows: Callable[[], Table]) -> Callable[[], Table]:
    TABLES[rows.__name__] = rows
    return rows


@cache
def load(name: str) -> Run:
    return Run.load(ROOT / "results/reference" / name)


@cache
def study(name: str) -> Study:
    return Study(load(name))


def found(name: str, method: str, labels: str = "none", problem: str = "", group: str = "all") -> pd.Series:
    """One row of a run's `policies.csv`; by default, over all its problems."""
    rows = study(name).by_policy
    problem = problem or rows["problem"].iloc[-1]
    methods = [method, *(["cbpe", "dle"] if method == "cbpe_or_dle" else [])]
    rows = rows[rows[["problem", "group", "labels"]].eq([problem, group, labels]).all(axis=1)]
    return rows[rows["method"].isin(methods)].iloc[0]


def percent(share: float, digits: int = 0) -> str:
    return number(share, f".{digits}%")


def change(row: pd.Series, prefix: str = "focus_change") -> str:
    return with_interval(*row[[prefix, f"{prefix}_lower", f"{prefix}_upper"]], "+.0%")


def filled(text: str) -> str:
    def grid(match: re.Match[str]) -> str:
        header, *rows = TABLES[match[2]]()
        is_numeric = [all(re.fullmatch(r"[-+*\d.,%/ ]*", cell) for cell in cells) for cells in zip(*rows, strict=True)]
        rule = ["--:" if numeric else "---" for numeric in is_numeric]
        return match[1] + "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])

    return _MARKED.sub(grid, text)


#TABLES

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
