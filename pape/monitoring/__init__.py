"""Estimate your own model's performance over time, from files or data frames."""

from pape.monitoring.api import Monitor, monitor
from pape.monitoring.estimates import Estimates

__all__ = ["Estimates", "Monitor", "monitor"]
