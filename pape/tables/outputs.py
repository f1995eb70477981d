"""Reading scores, labels, predictions and weights. The problem judges the values, and this module names the row."""

import re
import statistics
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from pape.base.arrays import Floats
from pape.base.names import fold, quoted
from pape.errors import InputError, RowsError
from pape.problems import Problem, class_names
from pape.problems.inputs import AVERAGE_AN_ENSEMBLE, check_weights
from pape.tables import values
from pape.tables.columns import is_nested
from pape.tables.lists import NamedList, has_several_axes, list_in, one_hot_as_classes, usable_width
from pape.tables.table import Table
from pape.tables.values import numbers_in, parse_numbers, read_text, refuse_cells

_MIN_ROWS_IN_A_TOTAL = 10
_FEW_ROWS = 20  # So few may weigh nothing by chance, as a day's first rows may. Set by hand.


def learn_problem(
    labels: pd.Series, scores: pd.DataFrame | None, table: Table, detect: Callable[..., Problem]
) -> Problem:
    """`detect(labels, scores, name=...)` finds the problem. Every row needs a label."""
    numbers = None if scores is None else read_score_numbers(scores, table)
    labels = one_hot_as_classes(labels, table)
    names = [] if numbers is None else list(map(str, numbers))
    texts = read_class_names(labels, table, keep=_classes_like_missing_words(labels, names))
    refuse_missing(labels, texts.isna(), table, "label")
    with _locate_errors(labels.to_frame(), table):
        # Typed numbers keep their order, in which scikit-learn gives the classes' scores.
        spelled = labels if types.is_numeric_dtype(labels) else texts
        return detect(spelled, numbers, name=f"Column {labels.name!r} of {table.name}")


def read_scores(columns: pd.DataFrame, table: Table, problem: Problem) -> Floats:
    numbers = read_score_numbers(columns, table, finite=not problem.logits)
    with _locate_errors(columns, table):
        return problem.read_scores(numbers, f"The score of {table.name}")


def read_labels(
    column: pd.Series, table: Table, problem: Problem, new_classes: list[str] | None = None
) -> Floats:
    """Coded, with NaN where there is none. `new_classes` gathers those that the reference lacks, if allowed."""
    if problem.classes:
        cells = read_class_names(column, table, keep=set(map(fold, problem.classes)))
    else:
        cells = pd.Series(values.read_numbers(column, table, "Correct it, or empty the cell."))
    labels = np.full(len(column), np.nan)
    known = cells.notna().to_numpy()
    with _locate_errors(column[known].to_frame(), table):
        name = f"Column {column.name!r} of {table.name}"
        labels[known] = problem.read_labels(cells[known], name, new_classes is not None)
    if problem.classes and new_classes is not None and (are_new := labels >= len(problem.classes)).any():
        # A class must keep its code from batch to batch.
        codes, found = pd.factorize(cells[are_new].map(fold))
        new_classes += [word for word in found if word not in new_classes]
        labels[are_new] = len(problem.classes) + np.array(list(map(new_classes.index, found)))[codes]
    return labels


def places_as_classes(column: pd.Series, scores: pd.Series, table: Table, problem: Problem) -> pd.Series:
    """Beside scores whose file names their classes, a label may be a place among that file's names."""
    if scores.dtype != object or is_nested(column):
        return column
    orders = [tuple(cell.names) if isinstance(cell, NamedList) else () for cell in scores]
    reference = getattr(problem, "columns", ())
    meanings = {names: class_names.from_places(names, problem.classes, reference) for names in set(orders)}
    if not any(meanings.values()):
        return column
    texts = values.without_zero_fraction(read_text(column), table)
    classes = [meanings[names].get(text, text) for names, text in zip(orders, texts, strict=True)]
    return pd.Series(classes, column.index, texts.dtype, column.name)


def require_known_class(lowest: float, table: Table, problem: Problem, new_classes: list[str]) -> None:
    """Labels that are all of new classes are spelled another way. Each would count as an error of the model."""
    if problem.classes and lowest >= len(problem.classes):
        raise InputError(
            f"No label in {table.name} is a class of the model: it has {quoted(new_classes)}, and the classes are "
            f"{quoted(problem.classes)}. Spell them alike or, if the classes are new, give other labels with them."
        )


def read_predictions(column: pd.Series | None, scores: Floats, table: Table, problem: Problem) -> np.ndarray:
    """Coded. Without a column, those that the scores imply."""
    implied = problem.read_predictions(None, scores)
    if column is None:
        return implied
    predictions = read_labels(column, table, problem)
    refuse_missing(column, np.isnan(predictions), table, "prediction")
    if problem.classes:
        return predictions.astype(implied.dtype)
    with _locate_errors(column.to_frame(), table):
        return problem.read_predictions(predictions, scores)


def read_weights(column: pd.Series, table: Table) -> Floats:
    with _locate_errors(column.to_frame(), table):
        return check_weights(values.read_numbers(column, table, "Give each row a weight."), "weight")


def require_some_weight(heaviest: float, count: int, column: str | None, table: Table) -> None:
    if not heaviest and count > _FEW_ROWS:
        raise InputError(f"The weight {column!r} is 0 in every row of {table.name}. Give some rows a weight.")


def refuse_missing(column: pd.Series, missing: Any, table: Table, what: str) -> None:
    if missing.any():
        name = str(column.name)
        batches = table.batches([name], optional=[name])
        count = sum(read_class_names(batch[name], table).isna().sum() for batch in batches)
        fault = f"where a {what} belongs. Rows without a {what}: {count:,}. Fill them in or remove them."
        refuse_cells(column, missing, table, fault)


@contextmanager
def _locate_errors(columns: pd.DataFrame, table: Table) -> Iterator[None]:
    try:
        yield
    except RowsError as error:
        row = columns.iloc[[error.first_row]]
        cells = pd.Series(", ".join(map(str, row.iloc[0])), row.index, name=", ".join(row.columns))
        cell = values.describe_cell(cells, np.ones(1), table)
        raise InputError(f"{cell}, the first with this fault: {error.fault}. {error.remedy}") from None


def read_class_names(column: pd.Series, table: Table, keep: Collection[str] = ()) -> pd.Series:
    """In their own letter case, on which the order of the classes depends."""
    if not any(name.startswith(("[", "(", "{")) for name in keep):
        column = one_hot_as_classes(column, table)
    texts = values.without_zero_fraction(read_text(column), table)
    composed = pc.utf8_normalize(pa.array(texts), "NFKC")
    texts = pd.Series(composed, index=column.index, name=column.name, dtype=texts.dtype)
    return texts.mask(texts.str.lower().isin(set(values.MISSING_WORDS) - set(keep)))


def _classes_like_missing_words(labels: pd.Series, names: list[str]) -> set[str]:
    """Beside "fraud" alone, "none" is a class. So is "NA" if a score is named p_NA, or would lack a class."""
    named = {word for name in names for word in re.split(r"[\W_]+", fold(name)) if word and len(names) > 1}
    if types.is_numeric_dtype(labels) or read_text(labels).str.lower().nunique() > max(len(names), 2):
        return named
    return named | {"none", "na"} if len(names) > 2 else named | {"none"}


def read_score_numbers(columns: pd.DataFrame, table: Table, finite: bool = False) -> pd.DataFrame:
    first = columns.iloc[:, 0]
    if columns.shape[1] == 1 and any(len(list_in(cell)) for cell in first.dropna().head(3)):
        return _expand_lists(first, table)
    scores = {name: numbers_in(column, table).values for name, column in columns.items()}
    is_usable = np.isfinite if finite else pd.notna
    for name, numbers in scores.items():
        if not is_usable(numbers).all():
            every = (numbers_in(batch[name], table).values for batch in table.batches([name]))
            count = sum((~is_usable(some)).sum() for some in every)
            hint = " For logits, set logits=True (--logits)." if finite and -np.inf in numbers else ""
            advice = f"Write them as plain numbers, or remove them.{hint}"
            fault = f"where a score belongs. Rows without a usable score: {count:,}. {advice}"
            refuse_cells(columns[name], ~is_usable(numbers), table, fault)
    if np.isfinite(scores[first.name]).all():
        _refuse_totals(first, scores[first.name], table)
    return pd.DataFrame(scores)


def _expand_lists(column: pd.Series, table: Table) -> pd.DataFrame:
    """A whole row of `predict_proba` in each cell. A record's keys name the classes, as a `NamedList` does."""
    if has_several_axes(column.dropna().iloc[0]):
        fault = f"a table of scores, where one for each class belongs. {AVERAGE_AN_ENSEMBLE}"
        refuse_cells(column, column.notna(), table, fault)
    usable_width(column, table)  # For its limit.
    cells = [cell.as_record() if isinstance(cell, NamedList) else list_in(cell) for cell in column]
    shapes = [(isinstance(cell, dict), len(cell)) for cell in cells]
    usual = statistics.mode(shapes)
    fault = "where a score for each class belongs. Give a list of as many numbers in every row, or a column for each."
    refuse_cells(column, [shape != usual or not shape[1] for shape in shapes], table, fault)
    parts = pd.DataFrame(cells)
    scores = parts.apply(lambda part: parse_numbers(part.astype(str) if is_nested(part) else part).values)
    refuse_cells(column, scores.isna().any(axis=1), table, fault)
    return scores


def _refuse_totals(column: pd.Series, scores: Floats, table: Table) -> None:
    """A regression would take a file's row of totals for one huge prediction."""
    position = column.index[-1]
    above = table.locate(position)[1] - 1
    if above < _MIN_ROWS_IN_A_TOTAL or abs(scores[-1]) <= 2 * np.abs(scores[:-1]).max(initial=0.5):
        return
    rows = slice(position - above, position - 1)
    parts = (batch.loc[rows, column.name] for batch in table.batches([column.name]))
    total = sum(np.nansum(numbers_in(part, table).values) for part in parts)
    is_total = np.isclose(total, scores[-1:], rtol=1e-3, atol=0)
    fault = "which is the sum of the rows above. Remove the row of totals."
    refuse_cells(column.tail(1), is_total, table, fault)
