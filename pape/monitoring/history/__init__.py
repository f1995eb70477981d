"""A monitor that remembers: rows and labels arrive over time, and each update estimates only what changed."""

from pape.monitoring.history.api import History, Update

__all__ = ["History", "Update"]
