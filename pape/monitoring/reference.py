"""Reading the labelled reference, and working out its schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pape.base.names import fold, level, nearest, quoted
from pape.errors import InputError
from pape.estimators.estimator import reference_warnings
from pape.metrics.rows import Rows
from pape.monitoring.schema import Schema, class_words, clean_scores, refuse_missing
from pape.problems.inputs import LabelCoding, require_usable_reference
from pape.tables import capacity
from pape.tables.column_kinds import is_categorical, looks_like_predictions, reason_to_leave_out
from pape.tables.sources import open_table
from pape.tables.table import Table
from pape.tables.values import read_levels, read_text


@dataclass(frozen=True)
class CleanReference:
    schema: Schema
    rows: pd.DataFrame
    notes: list[str]
    """What was decided about the columns, for the user to check."""

    @property
    def warnings(self) -> list[str]:
        outputs = Rows.of(self.rows["score"].to_numpy(), self.rows["prediction"].to_numpy())
        found = reference_warnings(outputs, self.rows["label"].to_numpy(dtype=bool))
        return [f"Warning: {warning}" for warning in found]


@dataclass(frozen=True)
class Columns:
    """The columns as the user named them."""

    label: str
    score: str
    prediction: str | None
    timestamp: str | None
    segment: str | None
    features: Sequence[str] | None
    categorical: Sequence[str]


def read_reference(source: Any, columns: Columns, positive_label: Any, use_features: bool) -> CleanReference:
    table = open_table(source, "reference", columns.score)
    label, score = table.require(columns.label), table.require(columns.score)
    prediction = table.require(columns.prediction) if columns.prediction else None
    segment = table.find(columns.segment) if columns.segment else None
    timestamp = table.find(columns.timestamp) if columns.timestamp else None
    named = None if columns.features is None else [table.require(name) for name in columns.features]
    declared = [table.require(name) for name in columns.categorical]
    if label in [score, prediction, segment, timestamp, *(named or [])]:
        raise InputError(
            f"Column {label!r} is the label, so it cannot also be the score, a feature or the like."
        )

    roles = [name for name in (label, score, prediction, segment) if name]
    remaining = [name for name in table.columns if name not in [*roles, timestamp]]
    frame = _read_whole(table, [*roles, *(remaining if named is None else named)])
    coding = _learn_labels(frame[label], table, positive_label)
    scores = clean_scores(frame[score], table, coding)

    notes = []
    features: list[str] = []
    if use_features:
        reasons = {name: reason_to_leave_out(frame[name], table) for name in remaining if named is None}
        left_out = {name: reason for name, reason in reasons.items() if reason and name not in declared}
        chosen = [name for name in remaining if name not in left_out] if named is None else named
        # Sorted, so that the order of a file's columns cannot change the result.
        features = sorted({*chosen, *([segment] if segment else [])}, key=lambda name: (fold(name), name))
        if not features:
            raise InputError(
                f"There are no feature columns in {table.name}. Add them, or use the method cbpe."
            )
        if left_out:
            notes.append(f"Left out: {', '.join(f'{name!r} ({why})' for name, why in left_out.items())}.")
    categorical = [
        name for name in features if name in [*declared, segment] or is_categorical(frame[name], table)
    ]
    notes = [*_feature_notes(features, categorical), *notes, *_spelling_notes(frame[categorical], table)]
    for name in filter(None, [columns.timestamp, columns.segment]):
        if not table.find(name):
            notes.append(f"Only production will supply {name!r}. {nearest(name, table.columns)}".strip())
    if not prediction:
        lookalikes = [
            name for name in frame if name not in roles and looks_like_predictions(frame[name], scores)
        ]
        hint = (
            f" If {quoted(lookalikes)} holds the model's own, name it with --prediction."
            if lookalikes
            else ""
        )
        notes.append(f"Predictions are taken to be score > 0.5.{hint}")

    schema = Schema(
        label, score, prediction, coding, features, categorical, columns.timestamp, segment or columns.segment
    )
    rows = schema.clean(frame, table, schema.segment_names)
    require_usable_reference(rows["label"].to_numpy(dtype=bool))
    return CleanReference(schema, rows, notes)


def _read_whole(table: Table, columns: list[str]) -> pd.DataFrame:
    pieces = []
    for piece in table.pieces(columns):
        count = table.known_rows or piece.index[-1] + 1
        capacity.refuse_past(capacity.MAX_REFERENCE_ROWS, count, "reference rows", "Use a random sample.")
        pieces.append(piece)
    return pd.concat(pieces)


def _learn_labels(column: pd.Series, table: Table, positive_label: Any) -> LabelCoding:
    # "none" is a class where the other is, say, "fraud", and a missing label beside two others.
    only_two = read_levels(column, table.decimal_mark).nunique() == 2
    words = class_words(column, table, keep=["none"] if only_two else [])
    refuse_missing(column, words.isna().to_numpy(), table, "label")
    positive = None if positive_label is None else level(str(positive_label), ".")
    return LabelCoding.learn(words.unique(), positive, f"Column {column.name!r} of {table.name}")


def _feature_notes(features: list[str], categorical: list[str]) -> list[str]:
    if not features:
        return ["Features: none, since this method uses the scores alone."]
    kinds = {"Numeric": [name for name in features if name not in categorical], "Categorical": categorical}
    return [
        f"{kind} features ({len(names)}): {quoted(names, most=100)}."
        for kind, names in kinds.items()
        if names
    ]


def _spelling_notes(categorical: pd.DataFrame, table: Table) -> list[str]:
    notes = []
    for name, column in categorical.items():
        spellings = read_text(column).dropna().drop_duplicates().str.normalize("NFC").drop_duplicates()
        folded = read_levels(spellings, table.decimal_mark)
        if folded.duplicated().any():
            alike = spellings[folded == folded[folded.duplicated()].iloc[0]]
            notes.append(f"In {name!r}, spellings such as {quoted(alike)} count as one value.")
    return notes
