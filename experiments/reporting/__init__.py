"""Everything that follows once a run's estimates exist: its files, statistics, tables and figures."""

from pape.experiments.reporting.files import refuse_overwriting
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.writing import markdown_tables, write_report

__all__ = ["Run", "markdown_tables", "refuse_overwriting", "write_report"]
