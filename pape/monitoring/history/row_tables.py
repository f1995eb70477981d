"""An update's tables of rows, and the models whose scores they hold."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, groupby
from typing import Any

import numpy as np

from pape.errors import InputError
from pape.monitoring.history.labels import named_parts
from pape.monitoring.history.models import Model, Models
from pape.tables.sources import open_table
from pape.tables.table import NoRowsError, Table
from pape.tables.values import describe_cell


def row_tables(sources: list[Any], models: Models) -> Iterator[Table]:
    """Older files lack a later model's columns, so each run of files with the same models' is a table of its own."""

    def with_columns(part: Any) -> list[Model]:
        with suppress(NoRowsError):
            return _with_columns(_open(part, models), models)
        return []

    parts = (part for part, _ in named_parts(sources))
    runs = [sources] if len(models) == 1 else [list(run) for _, run in groupby(parts, with_columns)]
    for run in runs:
        with suppress(NoRowsError):  # A quiet day.
            yield _open(run, models)


def _with_columns(table: Table, models: list[Model]) -> list[Model]:
    return [one for one in models if all(map(table.find, [*one.schema.roles.scores, *one.schema.features]))]


def _open(source: Any, models: Models) -> Table:
    """A text file's header is found by a column of scores, and it may hold any one model's."""
    names = list(dict.fromkeys(model.schema.roles.scores[0] for model in models))
    for name in names[:0:-1]:
        with suppress(InputError):
            if (table := open_table(source, "production", name)).find(name):
                return table
    return open_table(source, "production", names[0])


def models_in(table: Table, models: Models) -> list[Model]:
    """Those that may have scored any of its rows."""
    first = models[0].schema.roles
    present = [model for model in models if table.find(model.schema.roles.scores[0])]
    if not present and table.find(first.label):
        raise InputError(
            f"{table.name} has labels, but no column {first.scores[0]!r}. "
            "If it is a table of labels, give it with --labels (labels=)."
        )
    if len(present) < 2:
        return present or models[-1:]
    has_scored = np.zeros(len(present), dtype=bool)
    for batch in table.batches([name for model in present for name in model.schema.roles.scores]):
        scored = np.array([model.schema.is_scored(batch) for model in present])
        has_scored |= scored.any(axis=1)
        if (unscored := ~scored.any(axis=0)).any():
            cell = describe_cell(batch.iloc[:, 0], np.asarray(unscored), table)
            raise InputError(f"{cell}, and no other model's score.")
    # Of models that share a column, a table need only have the features of the one that scored its rows.
    present = list(compress(present, has_scored))
    return [one for one in present if one in (_with_columns(table, models.sharing(one)) or [one])]
