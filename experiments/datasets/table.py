"""A user's own table. Columns named `score_<model>` and `prediction_<model>` are ready-made outputs."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pape.errors import InputError
from pape.experiments.datasets.dataset import PARTS, Dataset, Identity, in_sequence
from pape.experiments.settings import Chunks, TableSettings, chosen
from pape.problems import inputs
from pape.tables.column_kinds import is_categorical, reason_to_leave_out
from pape.tables.sources import open_table
from pape.tables.table import Table
from pape.tables.values import parse_numbers, read_levels, read_numbers

_SCORE, _PREDICTION = "score_", "prediction_"


def _refuse_stray_outputs(table: Table, models: tuple[str, ...], listed: list[str]) -> None:
    """A misnamed output would be ignored, or taken for a feature."""
    expected = {table.find(name) for name in [*listed, *(_PREDICTION + model for model in models)]}
    for name in table.columns:
        is_output = name.lower() in ("score", "prediction") or name.lower().startswith(_PREDICTION)
        if is_output and name not in expected:
            raise InputError(
                f"Column {name!r} of {table.name} belongs to no model. Name a model's outputs {_SCORE}NAME and "
                f"{_PREDICTION}NAME. If it is a feature, list it in table.features."
            )


@dataclass(frozen=True)
class OwnTable:
    path: Path
    settings: TableSettings
    models: tuple[str, ...]
    chunks: Chunks
    shuffle_seed: int | None

    @classmethod
    def open(cls, settings: TableSettings, chunks: Chunks, shuffle_seed: int | None) -> "OwnTable":
        if not settings.path:
            raise InputError("Give the table's file as table.path=FILE.")
        path = Path(settings.path).expanduser().resolve()
        table = open_table(path, "table.path", settings.label)
        listed = [*(settings.features or []), *settings.categorical, *(settings.numeric or [])]
        for column in (settings.label, settings.partition, *listed):
            table.require(column)
        models = tuple(name[len(_SCORE) :] for name in table.columns if name.lower().startswith(_SCORE))
        if not settings.features:
            _refuse_stray_outputs(table, models, [settings.label, settings.partition, *listed])
        return cls(path, settings, models, chunks, shuffle_seed)

    @property
    def identity(self) -> Identity:
        name, shuffled = self.path.name.partition(".")[0], "" if self.shuffle_seed is None else ", shuffled"
        return Identity(name, name, "", f"The table {self.path.name}{shuffled}", ready_models=self.models)

    def ingredients(self) -> Any:
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return [content, asdict(self.settings) | {"path": None}, asdict(self.chunks), self.shuffle_seed]

    def build(self) -> Dataset:
        table = open_table(self.path, "table.path", self.settings.label)
        rows = pd.concat(table.pieces(table.columns))
        features, categorical = self._features(table, rows)
        return in_sequence(features, categorical, self._outcomes(table, rows), self.chunks, self.shuffle_seed)

    def _outcomes(self, table: Table, rows: pd.DataFrame) -> pd.DataFrame:
        def levels(column: str) -> pd.Series:
            return read_levels(rows[table.require(column)], table.decimal_mark)

        part, labels = levels(self.settings.partition).fillna(""), levels(self.settings.label)
        chosen(f"value of {self.settings.partition!r},", part.unique(), PARTS)
        coding = inputs.LabelCoding.learn(labels, self.settings.positive_label, "table.label")
        outcomes = pd.DataFrame({"part": part.astype(str), "label": coding.encode(labels, "table.label")})
        scored = (part != "train").to_numpy(dtype=bool)  # Training rows need no scores.
        for model in self.models:
            column = table.require(_SCORE + model)
            scores = read_numbers(rows[column], table, "Scores are probabilities.")
            outcomes.loc[scored, _SCORE + model] = inputs.read_scores(scores[scored], column)
            if predictions := table.find(_PREDICTION + model):
                predicted = coding.encode(levels(predictions)[scored], predictions)
                outcomes.loc[scored, _PREDICTION + model] = predicted.astype(float)
        return outcomes

    def _features(self, table: Table, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        settings = self.settings
        reserved = {table.require(settings.label), table.require(settings.partition)}
        names = [table.require(name) for name in settings.features or []] or [
            name
            for name in table.columns
            if name not in reserved
            and not name.lower().startswith((_SCORE, _PREDICTION))
            and not reason_to_leave_out(rows[name], table)
        ]
        if not names or reserved.intersection(names):
            raise InputError("table.features must name at least one column, and neither label nor partition.")
        declared = {table.require(name) for name in settings.categorical}
        if settings.numeric is not None:
            declared |= set(names) - {table.require(name) for name in settings.numeric}
        categorical = [name for name in names if name in declared or is_categorical(rows[name], table)]
        features = {}
        for name in names:
            numbers, unreadable = parse_numbers(rows[name], table.decimal_mark)
            features[name] = read_levels(rows[name], table.decimal_mark) if unreadable.any() else numbers
        return pd.DataFrame(features), categorical
