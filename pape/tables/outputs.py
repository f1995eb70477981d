"""Reading scores, labels and predictions. The problem judges the values, and this module names the row."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from pape.base.arrays import Floats
from pape.base.names import fold
from pape.errors import InputError, RowsError
from pape.tables.table import Table
from pape.tables.values import (
    MISSING_WORDS,
    parse_numbers,
    point_at,
    read_numbers,
    read_text,
    without_zero_fraction,
)

_FEWEST_ROWS_IN_A_TOTAL = 10


class Coding(Protocol):
    """What is needed here of `pape.problems.problem.Problem`."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    def read_scores(self, values: Any, name: str = ...) -> Floats: ...

    def read_labels(self, values: Any, name: str = ..., new_classes: bool = ...) -> Any: ...

    def read_predictions(self, values: Any, scores: Floats) -> Any: ...

    def require_usable(self, labels: Any) -> None: ...


P = TypeVar("P", bound=Coding)


def learn_problem(
    labels: pd.Series, scores: pd.DataFrame | None, table: Table, detect: Callable[..., P]
) -> P:
    """`detect(labels, scores, name=...)` finds the problem. Every row needs a label."""
    numbers = None if scores is None else _score_numbers(scores, table)
    names = [] if numbers is None else list(map(str, numbers))
    words = _class_words(labels, table, keep=_classes_like_missing_words(labels, names))
    refuse_missing(labels, words.isna().to_numpy(), table, "label")
    with _naming_the_row(labels.to_frame(), table):
        # Typed numbers keep their order, in which scikit-learn gives the classes' scores.
        values = labels if types.is_numeric_dtype(labels) else words
        return detect(values, numbers, name=f"Column {labels.name!r} of {table.name}")


def read_scores(columns: pd.DataFrame, table: Table, problem: Coding) -> Floats:
    numbers = _score_numbers(columns, table)
    with _naming_the_row(columns, table):
        return problem.read_scores(numbers, f"The score of {table.name}")


def read_labels(
    column: pd.Series, table: Table, problem: Coding, new_classes: list[str] | None = None
) -> Floats:
    """Coded, with NaN where there is none. `new_classes` gathers those that the reference lacks, if allowed."""
    if not problem.classes:
        labels = np.array(read_numbers(column, table, "Correct it, or empty the cell."))
        with _naming_the_row(column[~np.isnan(labels)].to_frame(), table):
            problem.read_labels(labels[~np.isnan(labels)])
        return labels
    words = _class_words(column, table, keep=set(map(fold, problem.classes)))
    labels, known = np.full(len(column), np.nan), words.notna().to_numpy()
    with _naming_the_row(column[known].to_frame(), table):
        name = f"Column {column.name!r} of {table.name}"
        labels[known] = problem.read_labels(words[known], name, new_classes is not None)
    if new_classes is not None and (are_new := labels >= len(problem.classes)).any():
        codes, found = pd.factorize(
            words[are_new].map(fold)
        )  # A class must keep its code from piece to piece.
        new_classes += [word for word in found if word not in new_classes]
        labels[are_new] = len(problem.classes) + np.array(list(map(new_classes.index, found)))[codes]
    return labels


def read_predictions(column: pd.Series | None, scores: Floats, table: Table, problem: Coding) -> np.ndarray:
    """Coded. Without a column, those that the scores imply."""
    implied = problem.read_predictions(None, scores)
    if column is None:
        return implied
    predictions = read_labels(column, table, problem)
    refuse_missing(column, np.isnan(predictions), table, "prediction")
    if problem.classes:
        return predictions.astype(implied.dtype)
    with _naming_the_row(column.to_frame(), table):
        return problem.read_predictions(predictions, scores)


def refuse_missing(column: pd.Series, missing: np.ndarray, table: Table, what: str) -> None:
    if missing.any():
        name = str(column.name)
        count = sum(_class_words(piece[name], table).isna().sum() for piece in table.pieces([name], [name]))
        raise InputError(
            f"{point_at(column, missing, table)}, where a {what} belongs. Rows without a {what}: {count:,}. "
            "Fill them in or remove them."
        )


@contextmanager
def _naming_the_row(columns: pd.DataFrame, table: Table) -> Iterator[None]:
    try:
        yield
    except RowsError as error:
        row = columns.iloc[[error.first_row]]
        cells = pd.Series(", ".join(map(str, row.iloc[0])), row.index, name=", ".join(row.columns))
        place = point_at(cells, np.ones(1), table)
        raise InputError(f"{place}, the first with this fault: {error.fault}. {error.remedy}") from None


def _class_words(column: pd.Series, table: Table, keep: Collection[str] = ()) -> pd.Series:
    """In their own letter case, on which the order of the classes depends."""
    words = without_zero_fraction(read_text(column), table.decimal_mark)
    composed = pc.utf8_normalize(pa.array(words), "NFKC")
    words = pd.Series(composed, index=column.index, name=column.name, dtype=words.dtype)
    return words.mask(words.str.lower().isin(set(MISSING_WORDS) - set(keep)))


def _classes_like_missing_words(labels: pd.Series, names: list[str]) -> set[str]:
    """Beside "fraud" alone, "none" is a class. So is "NA" if a score is named p_NA, or would lack a class."""
    named = {word for name in names for word in re.split(r"[\W_]+", fold(name)) if word and len(names) > 1}
    if types.is_numeric_dtype(labels) or read_text(labels).str.lower().nunique() > max(len(names), 2):
        return named
    return named | {"none", "na"} if len(names) > 2 else named | {"none"}


def _score_numbers(columns: pd.DataFrame, table: Table) -> pd.DataFrame:
    first = columns.iloc[:, 0]
    if columns.shape[1] == 1 and isinstance(first.iloc[0], list | tuple | np.ndarray):
        return _unpacked(first, table)
    numbers = {name: parse_numbers(column, table.decimal_mark).values for name, column in columns.items()}
    for name, values in numbers.items():
        if not np.isfinite(values).all():
            every = (parse_numbers(piece[name], table.decimal_mark).values for piece in table.pieces([name]))
            raise InputError(
                f"{point_at(columns[name], ~np.isfinite(values), table)}, where a score belongs. Rows without a "
                f"usable score: {sum((~np.isfinite(some)).sum() for some in every):,}. "
                "Write them as plain numbers, or remove them."
            )
    _refuse_totals(first, numbers[first.name], table)
    return pd.DataFrame(numbers)


def _unpacked(column: pd.Series, table: Table) -> pd.DataFrame:
    """A whole row of `predict_proba` in each cell."""
    sizes = np.array([len(cell) if isinstance(cell, list | tuple | np.ndarray) else 0 for cell in column])
    if (odd := (sizes != sizes[0]) | (sizes == 0)).any():
        raise InputError(f"{point_at(column, odd, table)}, where a score for each class belongs.")
    return pd.DataFrame(column.tolist()).apply(pd.to_numeric, errors="coerce")


def _refuse_totals(column: pd.Series, scores: Floats, table: Table) -> None:
    """A regression would take a file's row of totals for one huge prediction."""
    position = column.index[-1]
    above = table.locate(position)[1] - 1
    if above < _FEWEST_ROWS_IN_A_TOTAL or abs(scores[-1]) <= 2 * np.abs(scores[:-1]).max(initial=0.5):
        return
    name, total = str(column.name), 0.0
    for piece in table.pieces([name]):
        total += np.nansum(
            parse_numbers(piece[name].loc[position - above : position - 1], table.decimal_mark).values
        )
    if np.isclose(total, scores[-1], rtol=1e-3, atol=0):
        raise InputError(
            f"{point_at(column.tail(1), np.ones(1), table)}, which is the sum of the rows above. "
            "Remove the row of totals."
        )
