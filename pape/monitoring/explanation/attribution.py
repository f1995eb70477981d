"""Splitting each metric's change among features, among segments, and between inputs and labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pape.base.arrays import Floats, Ints
from pape.base.names import fold, suggestion
from pape.errors import InputError
from pape.metrics.definitions import Metric
from pape.metrics.rows import Rows
from pape.monitoring.explanation.account import BLANK_ROW, Explanation
from pape.monitoring.explanation.additive import contributions
from pape.monitoring.explanation.binning import Binned, cut_column
from pape.monitoring.explanation.row_effects import Mixture, Scored, label_effects
from pape.problems.problem import Problem

MOST_ROWS = 50_000
"""Of each side. Totals use every row, and their split a random sample of this many."""
FEWEST_LABELS = 20
_FEW_VALUES = 20
_Z = 1.96
Record = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    columns: pd.DataFrame
    """Under the user's names. Categorical features are text."""
    rows: Rows
    labels: np.ndarray
    """Coded. NaN where none has arrived."""


def explain(
    problem: Problem,
    metrics: Sequence[Metric],
    *,
    reference: Sample,
    period: Sample,
    expected: Floats,
    informed: Floats | None = None,
    features: Sequence[str],
    segments: Sequence[str] | None = None,
    name: str = "the period",
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> Explanation:
    """`expected` are the period's label-free terms, and `informed` those that a tracker made of the labels.

    `segments` are any columns; by default, each metric's leading feature. `bounds` are the tracker's, on the
    part that only labels reveal.
    """
    if not len(period.rows):
        raise InputError(f"There are no rows in {name} to explain.")
    past = Scored(reference.rows, problem.terms(reference.rows, reference.labels))
    present, size = Scored(period.rows, expected), len(period.rows)
    before, after = _sample(len(past)), _sample(size)
    old, new = reference.columns.iloc[before], period.columns.iloc[after]
    by_feature = {feature: cut_column(feature, old[feature], new[feature], 16, 40) for feature in features}
    asked = [_segments(column, old, new, features) for column in segments or []]
    past_sample, present_sample = past.take(before), present.take(after)
    mixture = Mixture(past_sample, present_sample)

    ends = {metric: (past.value(metric, size), present.value(metric)) for metric in metrics}
    effects = {
        metric: np.concatenate(mixture.effects(metric, end - start, size))
        for metric, (start, end) in ends.items()
        if np.isfinite(end - start)
    }
    shares = (
        contributions(list(by_feature.values()), np.column_stack(list(effects.values()))) if effects else {}
    )
    records: list[Record] = []
    for metric, (start, end) in ends.items():
        total = {"metric": metric.name, "kind": "total", "reference": start, "value": end}
        if metric not in effects:
            records.append(total | {"description": f"undefined, since {metric.undefined_when}"})
            continue
        labels, by_row = _revealed(problem, metric, present, period.labels, informed)
        if informed is not None and bounds and metric.name in bounds and by_row.any():
            labels["lower"], labels["upper"] = bounds[metric.name]
        change, place = end - start + by_row.sum(), list(effects).index(metric)
        chance = _Z * effects[metric][: len(before)].std() * np.sqrt(1 / len(past) + 1 / size)
        total |= {"value": start + change, "contribution": change, "from_labels": labels["contribution"]}
        total["description"] = "no more than chance would give" * bool(abs(change) <= chance)
        parts = _ranked(
            [_feature(by_feature[key], bins[:, place]) for key, bins in shares.items()], end - start
        )
        rest = {"kind": "other", "contribution": end - start - sum(part["contribution"] for part in parts)}
        found = [total, *parts, rest, labels]
        from_labels = by_row[after] + (by_row.sum() - by_row[after].sum()) / len(after)
        for column in asked or [_segments(part["name"], old, new, features) for part in parts[:1]]:
            found += _ranked(list(_levels(column, effects[metric], from_labels)), change)
        records += [{"metric": metric.name, **record} for record in found]
    return Explanation(name, size, pd.DataFrame([BLANK_ROW | record for record in records]))


def _sample(count: int) -> Ints:
    if count <= MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_ROWS, replace=False))


def _ranked(records: list[Record], change: float) -> list[Record]:
    """What drove the change comes first, and what held it back last."""
    return sorted(records, key=lambda record: record["contribution"], reverse=bool(change > 0))


def _feature(column: Binned, by_bin: Floats) -> Record:
    leading = int(np.argmax(by_bin * np.sign(by_bin.sum())))
    return {
        "kind": "feature",
        "name": column.name,
        "contribution": by_bin.sum(),
        "description": column.shift(leading),
    }


def _revealed(
    problem: Problem, metric: Metric, present: Scored, labels: np.ndarray, informed: Floats | None
) -> tuple[Record, Floats]:
    """The part that only labels reveal, and each row's share of it."""
    known, by_row = np.flatnonzero(~pd.isna(labels)), np.zeros(len(present))
    record: Record = {"kind": "labels", "description": f"{len(known):,} of {len(present):,} rows labelled"}
    margin = np.nan
    if informed is not None and not np.array_equal(informed, present.terms, equal_nan=True):
        by_row = label_effects(metric, present.rows, present.terms, informed)
    elif len(known) >= min(FEWEST_LABELS, len(present)):
        # The labelled rows are compared with what was expected of those same rows.
        rows, share = present.rows.take(known), len(known) / len(present)
        own = label_effects(metric, rows, present.terms[known], problem.terms(rows, labels[known]))
        by_row[known] = own / share if metric.grows_with_rows else own
        margin = _Z * by_row[known].std() * np.sqrt(len(known) * (1 - share))
    else:
        by_row += np.nan
    part = by_row.sum()
    return record | {"contribution": part, "lower": part - margin, "upper": part + margin}, np.nan_to_num(
        by_row
    )


def _segments(name: str, reference: pd.DataFrame, period: pd.DataFrame, features: Sequence[str]) -> Binned:
    known = {fold(column): column for column in period} | {column: column for column in period}
    if (column := known.get(name, known.get(fold(name)))) is None:
        raise InputError(f"There is no column {name!r} to segment by. {suggestion(name, list(period))}")
    old, new, many = reference.get(column), period[column], period[column].nunique() > _FEW_VALUES
    if old is not None and old.isna().all():
        old = None
    if many and column not in features and new.dtype.kind == "O":
        with suppress(TypeError, ValueError):  # Columns that are not features may hold numbers as text.
            old, new = None if old is None else pd.to_numeric(old), pd.to_numeric(new)
    return cut_column(column, old, new, ranges=4 if many else 2 * _FEW_VALUES, levels=200)


def _levels(column: Binned, effects: Floats, from_labels: Floats) -> Iterator[Record]:
    """What each segment's rows add to the metric now, less what they added in the reference."""
    count, size = len(column.labels), len(from_labels)
    old, new = np.split(column.codes, [column.split])
    revealed = np.bincount(new, from_labels, count)
    added = np.bincount(new, effects[-size:], count) / size + revealed
    was = np.bincount(old, effects[: len(old)], count) / max(1, len(old))
    for place in np.flatnonzero(sum(column.shares)).tolist():
        yield {
            "kind": "segment",
            "name": column.name,
            "level": column.labels[place],
            "contribution": added[place] - was[place],
            "from_labels": revealed[place] if from_labels.any() else np.nan,
            "description": f"{column.share(place)} of rows",
        }
