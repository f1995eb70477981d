"""A monitored model's scores and predictions, at full precision."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import TRAIN, Dataset, as_columns, from_columns
from pape.experiments.targets import instantiate
from pape.metrics.rows import Rows
from pape.problems.problem import Problem

if TYPE_CHECKING:
    from pape.experiments.models.monitored import MonitoredModel


@dataclass(frozen=True)
class ModelSpec:
    """How to train a monitored model. Nothing is pickled, so whoever needs the model trains it again."""

    name: str
    family: str
    settings: dict[str, Any]

    def train(self, dataset: Dataset, used_once: bool = False) -> "MonitoredModel":
        from pape.experiments.models.monitored import MonitoredModel  # late: ready-made scores need none

        if len(np.unique(dataset.labels[dataset.rows_of(TRAIN)])) < 2:
            raise InputError(
                f"{self.name} needs train rows with different labels, or a column named score_{self.name}."
            )
        if dataset.features.columns.empty:
            raise InputError(f"{self.name} needs features to train on, or a column named score_{self.name}.")
        family = pkgutil.resolve_name(self.family)
        return MonitoredModel(family, instantiate(self.settings), dataset, used_once)


def store_outputs(dataset: Dataset, model: str, recipe: ModelSpec | None, entry: Entry) -> None:
    """A row for each of the dataset's. Those that train the model hold NaN."""
    scored = (dataset.outcomes["part"] != TRAIN).to_numpy()
    problem = dataset.problem
    outcomes = dataset.outcomes[scored]
    if recipe:
        scores = recipe.train(dataset, used_once=True).scores(dataset, np.flatnonzero(scored))
        scores = scores[:, 1] if len(problem.classes) == 2 else scores
        if not np.isfinite(scores).all():
            raise InputError(f"{model} gave scores that are not finite numbers.")
    else:
        scores = from_columns(f"score_{model}", outcomes)
    given = None if recipe else outcomes.get(f"prediction_{model}")
    predictions = problem.read_predictions(None, scores) if given is None else given.to_numpy()
    columns = as_columns("score", scores) | {"prediction": predictions}
    table = pd.DataFrame(columns, outcomes.index, dtype=float)
    entry.write(table.reindex(dataset.outcomes.index).fillna({"prediction": 0}))


def read_outputs(entry: Entry, problem: Problem) -> Rows:
    table = entry.read()
    return problem.rows(from_columns("score", table), table["prediction"].to_numpy())
