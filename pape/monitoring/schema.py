"""The role of each column, learned from the reference and applied to every table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from pape.base.names import level, nearest, quoted
from pape.errors import InputError
from pape.problems.inputs import LabelCoding, read_scores
from pape.tables import capacity
from pape.tables.table import Table
from pape.tables.times import find_date_format, read_times
from pape.tables.values import (
    MISSING_WORDS,
    parse_numbers,
    point_at,
    read_levels,
    read_numbers,
    read_text,
)

NO_SEGMENT = "(missing)"


@dataclass(frozen=True)
class Schema:
    """Cleans users' rows.

    Clean rows have fixed column names, so that users' names cannot clash with them: `score`, `prediction`
    (Boolean), `label` (1, 0 or NaN), `x0`, `x1`... for the features, and `segment` and `time` if asked for.
    """

    label: str
    score: str
    prediction: str | None
    coding: LabelCoding
    features: Sequence[str]
    categorical: Sequence[str]
    timestamp: str | None
    segment: str | None
    segment_names: dict[str, str] = field(default_factory=dict)
    """The spelling shown for each segment's level."""

    def feature_frame(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """The features of clean rows, under the user's names."""
        if not self.features:
            return None
        return rows[[f"x{place}" for place in range(len(self.features))]].set_axis(self.features, axis=1)

    def read_production(self, table: Table, date_format: str | None) -> Iterator[pd.DataFrame]:
        if missing := [name for name in self.features if not table.find(name)]:
            used = {table.find(name) for name in [self.label, self.score, *self.features]}
            others = [name for name in table.columns if name not in used]
            raise InputError(
                f"Features of the reference are missing from {table.name}: {quoted(missing)}. Add them, or name "
                f"the model's features with --features (features=). {nearest(missing[0], others)}".strip()
            )
        label = self.label if table.find(self.label) else None
        columns = [self.score, self.prediction, label, self.segment, self.timestamp, *self.features]
        if self.timestamp:
            date_format = date_format or find_date_format(table, self.timestamp)
        segment_names = dict(self.segment_names)
        for piece in table.pieces([name for name in columns if name is not None]):
            count = table.known_rows or piece.index[-1] + 1
            capacity.refuse_past(capacity.MAX_PRODUCTION_ROWS, count, "production rows", "Split the file.")
            rows = self.clean(piece, table, segment_names)
            if self.timestamp and date_format:
                rows[["time", "instant"]] = read_times(piece[self.timestamp], date_format, table)
            yield rows

    def clean(self, piece: pd.DataFrame, table: Table, segment_names: dict[str, str]) -> pd.DataFrame:
        """Clean one piece, adding any new segments to `segment_names`."""
        scores = clean_scores(piece[self.score], table, self.coding)
        rows = {"score": scores, "prediction": scores > 0.5, "label": np.full(len(piece), np.nan)}
        if self.prediction:
            predictions = self._classes(piece[self.prediction], table)
            refuse_missing(piece[self.prediction], np.isnan(predictions), table, "prediction")
            rows["prediction"] = predictions == 1
        if self.label in piece:
            rows["label"] = self._classes(piece[self.label], table)
        if self.segment in piece:
            rows["segment"] = _segments(piece[self.segment], table, segment_names)
        for place, name in enumerate(self.features):
            if name in self.categorical:
                rows[f"x{place}"] = read_levels(piece[name], table.decimal_mark)
            else:
                advice = "Correct it, empty the cell, or list the column in --categorical (categorical=)."
                rows[f"x{place}"] = read_numbers(piece[name], table, advice)
        return pd.DataFrame(rows, index=piece.index)

    def _classes(self, column: pd.Series, table: Table) -> np.ndarray:
        words = class_words(column, table, keep=[self.coding.negative, self.coding.positive])
        codes, distinct = pd.factorize(words)
        # Each word is tried with those before it, since some are fine only apart, such as -1 and 0.
        for count in range(1, len(distinct) + 1):
            try:
                self.coding.encode(distinct[:count], str(column.name))
            except InputError:
                raise InputError(
                    f"{point_at(column, codes == count - 1, table)}, which is neither of the reference's "
                    f"labels, {self.coding.negative!r} and {self.coding.positive!r}. Spell it as one of them."
                ) from None
        classes = self.coding.encode(distinct, str(column.name)) if len(distinct) else np.empty(0)
        return np.append(classes, np.nan)[codes]  # A missing word has code -1.


def class_words(column: pd.Series, table: Table, keep: Sequence[str] = ()) -> pd.Series:
    words = read_levels(column, table.decimal_mark)
    return words.mask(words.isin(set(MISSING_WORDS) - set(keep)))


def clean_scores(column: pd.Series, table: Table, coding: LabelCoding) -> np.ndarray:
    scores = _parse_scores(column, table, coding)
    if not np.isfinite(scores).all():
        count = sum(
            (~np.isfinite(_parse_scores(piece[column.name], table, coding))).sum()
            for piece in table.pieces([str(column.name)])
        )
        raise InputError(
            f"{point_at(column, ~np.isfinite(scores), table)}, where a score from 0 to 1 belongs. "
            f"Rows without a usable score: {count:,}. Write them as plain numbers, or remove them."
        )
    if (outside := (scores < 0) | (scores > 1)).any():
        raise InputError(
            f"{point_at(column, outside, table)}, but scores must be probabilities from 0 to 1. Divide "
            "percentages by 100, apply the logistic function to logits, and remove any row of totals."
        )
    return scores


def refuse_missing(column: pd.Series, missing: np.ndarray, table: Table, what: str) -> None:
    if missing.any():
        name = str(column.name)
        count = sum(class_words(piece[name], table).isna().sum() for piece in table.pieces([name]))
        raise InputError(
            f"{point_at(column, missing, table)}, where a {what} belongs. Rows without a {what}: {count:,}. "
            "Fill them in or remove them."
        )


def _parse_scores(column: pd.Series, table: Table, coding: LabelCoding) -> np.ndarray:
    is_pair = (isinstance(cell, list | np.ndarray) and len(cell) == 2 for cell in column)
    if column.dtype == object and all(is_pair):  # Both columns of predict_proba, in one cell.
        pairs = np.fromiter(chain.from_iterable(column), dtype=float).reshape(-1, 2)
        return read_scores(pairs, f"Column {column.name!r} of {table.name}", coding)
    return parse_numbers(column, table.decimal_mark).values


def _segments(column: pd.Series, table: Table, names: dict[str, str]) -> pd.Series:
    spellings = read_text(column).fillna(NO_SEGMENT)
    shown = {
        text: names.setdefault(level(text, table.decimal_mark), text)
        for text in spellings.value_counts().index
    }
    advice = "Segment by a column with fewer values."
    capacity.refuse_past(capacity.MAX_SEGMENTS, len(names), f"segments in column {column.name!r}", advice)
    return spellings.map(shown).astype(spellings.dtype)
