"""The table that monitoring returns."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from pape.monitoring.output.export import write_outputs
from pape.monitoring.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Estimates(pd.DataFrame):
    """A data frame with a row for each chunk and metric, which can plot and save itself.

    `summary` holds the notes, warnings and concept shifts. Selections from it are plain data frames.
    """

    _metadata: ClassVar[list[str]] = ["summary"]
    summary: Summary

    def plot(self, segment: object = None) -> "Figure":
        """Draw each metric over time, with its interval, limit, alerts and realized values.

        A segmented table gets a column of panels for each segment, or for the one named.
        """
        from pape.monitoring.output.plots import plot_estimates

        return plot_estimates(self, self.summary, segment)

    def save(self, path: str | os.PathLike) -> None:
        """Write a .csv, .tsv, .json or .parquet table, an .html report, a .summary.json or a .prom file."""
        write_outputs(self, [Path(path)], self.summary)
