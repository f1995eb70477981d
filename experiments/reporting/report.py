"""Write a run's statistics, tables, figures and web page."""

import base64
import json
from pathlib import Path

import jinja2
import pandas as pd

from pape.base.atomic import atomic_path
from pape.experiments.reporting import method_tables, scenario_tables
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.table import Table

_LATEX_PREAMBLE = "% Needs \\usepackage{adjustbox,booktabs}\n"


def write_report(run: Run, folder: str | Path) -> str:
    """Build the report in `folder` from the run alone, and return its main table as plain text."""
    # Imported here so that the sweep's workers, which import this package, never load matplotlib.
    from pape.experiments.reporting.figures import write_figures

    folder = Path(folder)
    findings = Findings(run)
    for name in ("summary", "leaderboard", "comparisons", "breakdown"):
        _write(folder / f"{name}.csv", _as_csv(getattr(findings, name)))

    main = method_tables.main_table(findings)
    leaderboard = method_tables.leaderboard_table(findings)
    details = _with_rows(
        method_tables.ablation_table(findings),
        method_tables.error_table(findings),
        method_tables.significance_table(findings),
        method_tables.interval_table(findings),
        method_tables.alert_table(findings),
        *scenario_tables.breakdown_tables(findings),
        scenario_tables.worst_scenarios_table(findings),
    )
    problems = _with_rows(scenario_tables.failures_table(findings), scenario_tables.unscored_table(findings))
    results = [*_with_rows(leaderboard), *details]
    _write(folder / "table.md", main.to_markdown())
    _write(folder / "table.tex", _LATEX_PREAMBLE + main.to_latex())
    _write(folder / "details.md", "\n".join(table.to_markdown() for table in results + problems))
    _write(folder / "details.tex", _LATEX_PREAMBLE + "\n".join(table.to_latex() for table in results))

    titles = write_figures(findings, folder / "figures")
    images = {
        title: base64.b64encode((folder / "figures" / f"{name}.png").read_bytes()).decode()
        for name, title in titles.items()
    }
    page = _template().render(
        manifest=run.manifest,
        findings=findings,
        failures=len(run.failures),
        statuses=run.scenarios["status"].value_counts().to_dict(),
        headlines=_with_rows(leaderboard, main),
        images=images,
        details=details,
        problems=problems,
        config=json.dumps(run.manifest.get("config", {}), indent=2, ensure_ascii=False),
    )
    _write(folder / "report.html", page)
    return main.to_text()


def _with_rows(*tables: Table) -> list[Table]:
    return [table for table in tables if len(table.header) > 1 and (table.rows or table.rows_apart)]


def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("report.html.jinja")


def _as_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe."""
    inert = table.map(
        lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith((*"=+-@\t\r",)) else cell
    )
    return inert.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, "utf-8")
