"""Everything that follows once a run's estimates exist: its files, statistics, tables and figures."""

from pape.experiments.reporting.report import write_report
from pape.experiments.reporting.run import Run

__all__ = ["Run", "write_report"]
