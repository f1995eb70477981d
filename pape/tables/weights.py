"""A column that says how much each row counts."""

import numpy as np
import pandas as pd

from pape.base.arrays import Floats
from pape.errors import InputError
from pape.tables.table import Table
from pape.tables.values import describe_cell, read_numbers

_ADVICE = "Give every row a weight from 0 up."
_FEW_ROWS = 20  # So few may weigh nothing by chance, as a day's first rows may. Set by hand.


def read_weights(column: pd.Series, table: Table) -> Floats:
    weights = read_numbers(column, table, _ADVICE)
    if (faulty := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(f"{describe_cell(column, faulty, table)}, where a weight belongs. {_ADVICE}")
    return weights


def require_some_weight(heaviest: float, count: int, column: str | None, table: Table) -> None:
    if not heaviest and count > _FEW_ROWS:
        raise InputError(f"The weight {column!r} is 0 in every row of {table.name}. Give some rows a weight.")
