"""The Census person files (ACS PUMS, 1-Year) as prediction tasks."""

from pape.experiments.census.custom_tasks import resolve_task
from pape.experiments.census.errors import CensusError
from pape.experiments.census.states import STATES
from pape.experiments.census.store import Census
from pape.experiments.census.tasks import TASKS, Task

__all__ = ["STATES", "TASKS", "Census", "CensusError", "Task", "resolve_task"]
