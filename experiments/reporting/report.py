"""Write a run's tables, figures and web page."""

from pathlib import Path

from pape.experiments.reporting.run import Run
from pape.experiments.reporting.scoring import score
from pape.experiments.reporting.summary import summarize


def write_report(run: Run, folder: str | Path) -> str:
    """Build the report in `folder`, and return its main table as plain text."""
    summary = summarize(run, score(run))
    summary.to_csv(Path(folder) / "summary.csv", index=False)
    columns = ["method", "metric", "nmae", "nrmse", "coverage"]
    return f"{summary[columns].round(3).to_string(index=False)}\n{run.data_note}"
