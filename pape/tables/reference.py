"""Reading the labelled reference, and working out its schema."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd

from pape.base.names import did_you_mean, fold, quoted
from pape.errors import InputError
from pape.problems import Problem
from pape.tables import capacity, outputs
from pape.tables.columns import Features, choose_features, looks_like_predictions
from pape.tables.lists import embedding_width, usable_width
from pape.tables.schema import ReadOptions, Roles, RowReader, Schema
from pape.tables.sources import open_table
from pape.tables.table import Table
from pape.tables.times import find_timezone

CELLS_IN_SAMPLE = 10_000_000
_NO_FEATURES = "Features: none, since this method uses the scores alone."


@dataclass(frozen=True)
class CleanReference:
    schema: Schema
    rows: pd.DataFrame
    """In order of time, if they have one."""
    notes: list[str]
    """What was decided about the columns, for the user to check."""
    name: str = "the reference"


def read_reference(
    source: Any,
    roles: Roles,
    detect: Callable[..., Problem],
    use_features: bool = True,
    options: ReadOptions = ReadOptions(),  # noqa: B008 - it is immutable
    unreported_label: Any = None,
) -> CleanReference:
    """`detect` is `pape.problems.detection.detect_problem`, with the user's settings."""
    table = open_table(source, "reference", roles.scores[0])
    table.limit_rows(capacity.MAX_REFERENCE_ROWS, "reference rows")
    roles = _resolve_columns(table, roles)
    if options.timezone:
        find_timezone(options.timezone)  # A mistyped zone is an error, and no note on the reference's times.
    in_roles = [name for role, name in roles.single.items() if role != "id"]
    named = [*roles.scores, *filter(table.find, in_roles)]
    others = [name for name in table.columns if name != roles.id]
    if roles.features is not None:
        others = [*roles.features, *roles.text]
    needs_others = use_features or not roles.prediction  # One of them may look like the predictions.
    labelled, sample = _read_sample(table, roles, named + others if needs_others else named)
    problem = outputs.learn_problem(labelled[roles.label], labelled[list(roles.scores)], table, detect)

    features, notes = Features(), [_NO_FEATURES]
    if use_features:
        segment = [roles.segment] if roles.segment and roles.segment in sample else []  # It is a feature too.
        chosen = None if roles.features is None else [*roles.features, *segment]
        reserved, declared = set(named) - set(segment), [*roles.categorical, *segment]
        features, notes = choose_features(sample, table, reserved, chosen, declared, text=roles.text)
    # Sorted, so that the order of a file's columns cannot change the result.
    names, categorical, text = (
        sorted(some, key=lambda name: (fold(name), name))
        for some in (features.names, features.categorical, features.text)
    )
    schema = Schema(
        replace(roles, features=names, categorical=categorical, text=text),
        problem,
        features.dates,
        decimal_mark=table.evident_decimal_mark,
        unreported=None if unreported_label is None else _coded(unreported_label, problem),
        embeddings=features.embeddings,
        skips_features=not use_features,
    )
    notes += _prediction_notes(schema, sample, table, named)
    for name in filterfalse(table.find, in_roles):
        notes.append(f"Only production will supply {name!r}. {did_you_mean(name, table.columns)}".strip())

    batches = iter([sample]) if len(sample) == len(labelled) else table.batches([*named, *names])
    del sample
    reader = RowReader(schema, table, options)
    rows, written_times = _clean(batches, reader)
    schema = replace(schema, segment_names=reader.segment_names)
    problem.require_usable(schema.labels(rows))
    outputs.require_some_weight(np.max(rows.get("weight", 1)), len(rows), roles.sample_weight, table)
    if roles.timestamp in written_times:
        try:
            rows = rows.join(reader.clean_times(written_times, rows["label"]))
            rows = rows.sort_values("instant", kind="stable", ignore_index=True)
        except InputError as error:
            if roles.of_arrival:
                raise
            notes.append(f"The reference's rows are taken in the order given, not by time. {error}")
    return CleanReference(schema, rows, notes, table.name)


def _coded(label: Any, problem: Problem) -> float:
    try:
        return float(problem.read_labels([label])[0])
    except InputError as error:
        known = f" The classes are {quoted(problem.classes)}." if problem.classes else ""
        raise InputError(f"The unreported label, {label!r}, is no label of this model.{known}") from error


def _resolve_columns(table: Table, given: Roles) -> Roles:
    """As the table spells them. The id, the timestamp and the segment may be in production alone."""
    found: dict[str, Any] = {
        role: table.find(name) or name if role in ("id", "timestamp", "segment") else table.require(name)
        for role, name in given.single.items()
    }
    roles = Roles(
        scores=tuple(map(table.require, given.scores)),
        features=None if given.features is None else list(map(table.require, given.features)),
        categorical=list(map(table.require, given.categorical)),
        text=list(map(table.require, given.text)),
        **found,
    )
    features = roles.features or []
    if roles.of_arrival and not roles.timestamp:
        raise InputError("Label times and due times need each row's own time. Give --timestamp (timestamp=).")
    if roles.of_arrival and roles.label_time in [table.require(str(roles.timestamp)), *features]:
        raise InputError(f"The label times, {roles.label_time!r}, cannot also be the timestamp or a feature.")
    if [*found.values(), *roles.scores, *features, *roles.text].count(roles.label) > 1:
        raise InputError(f"Column {roles.label!r} is the label, so it cannot also have another role.")
    if len(set(roles.scores)) < len(roles.scores):
        raise InputError(f"The score columns {quoted(roles.scores)} repeat a name. Name each once.")
    return roles


def _read_sample(table: Table, roles: Roles, columns: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All labels and scores, and an even sample of the columns. As text, all their rows could fill memory."""
    labelled: list[pd.DataFrame] = []
    sample = []
    stride = 1
    too_wide: list[str] = []
    used = [roles.label, *roles.scores, *(roles.features or [])]
    for batch in table.batches(columns):
        batch = batch.drop(columns=too_wide).copy() if too_wide else batch  # A view would keep them.
        if not labelled:  # Lists past the limit are refused at once or, if nothing uses them, not kept.
            for name in batch.columns.intersection(used):
                usable_width(batch[name], table)
            others = batch.columns.difference(
                [*used, *roles.single.values(), *roles.text, *roles.categorical]
            )
            too_wide = [name for name in others if embedding_width(batch[name]) > capacity.MAX_LIST_LENGTH]
        labelled.append(batch[[roles.label, *roles.scores]].copy())
        sample.append(batch if stride == 1 else batch[batch.index % stride == 0])
        if sum(map(len, sample)) * max(batch.shape[1], table.nested_cells) > CELLS_IN_SAMPLE:
            stride *= 2
            sample = [part[part.index % stride == 0] for part in sample]
    return pd.concat(labelled), pd.concat(sample)


def _clean(batches: Iterator[pd.DataFrame], reader: RowReader) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The clean rows, and their times as written. A second reading of a database may come in another order."""
    roles = reader.schema.roles
    rows, times = [], []
    for batch in batches:
        rows.append(reader.clean(batch))
        outputs.refuse_missing(batch[roles.label], rows[-1]["label"].isna(), reader.table, "label")
        times.append(batch.filter({roles.timestamp, *roles.of_arrival.values(), roles.label}).copy())
    return pd.concat(rows), pd.concat(times)


def _prediction_notes(schema: Schema, sample: pd.DataFrame, table: Table, named: list[str]) -> list[str]:
    if schema.roles.prediction or not schema.problem.classes:
        return []
    columns = sample[list(schema.roles.scores)]
    scores = outputs.read_scores(columns, table, schema.problem)
    note = f"Predictions are taken to be {schema.problem.prediction_rule(scores)}."
    if scores.ndim > 1:
        return [note]
    if schema.problem.logits and outputs.read_score_numbers(columns[:1], table).shape[1] == 2:
        note += " That logit is the positive class's less the other's."
    alike = [name for name in sample if name not in named and looks_like_predictions(sample[name], scores)]
    hint = f" If {quoted(alike)} holds the model's own, name it with --prediction." if alike else ""
    return [note + hint]
