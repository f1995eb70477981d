"""Reading made-up rows as the monitor does."""

from functools import partial

import pandas as pd
from monitored_rows import make_rows

from pape.problems.detection import detect_problem
from pape.tables.reference import read_reference
from pape.tables.schema import Roles
from pape.tables.sources import open_table

ROWS = make_rows(120)


def read(source, positive_label=None, problem=None, **columns):
    roles = Roles(**{"label": "label", "scores": ("score",)} | columns)
    return read_reference(
        source, roles, partial(detect_problem, problem=problem, positive_label=positive_label)
    )


CLEAN = read(ROWS)


def read_production(source, date_format=None, timezone=None, reference=None, **columns):
    schema = (reference or (read(ROWS, **columns) if columns else CLEAN)).schema
    table = open_table(source, "production", schema.roles.scores[0])
    return pd.concat(schema.read_production(table, date_format, timezone))
