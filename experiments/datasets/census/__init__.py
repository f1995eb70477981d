"""The Census person files (ACS PUMS, 1-Year) as prediction tasks."""

from pape.experiments.datasets.census.custom_tasks import resolve_task
from pape.experiments.datasets.census.errors import CensusError
from pape.experiments.datasets.census.states import STATES
from pape.experiments.datasets.census.store import Census
from pape.experiments.datasets.census.tasks import TASKS, Task

__all__ = ["STATES", "TASKS", "Census", "CensusError", "Task", "resolve_task"]
