"""Splitting each metric's change among features, among segments, and between inputs and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pape.base.arrays import Floats, Ints
from pape.errors import InputError
from pape.metrics.definitions import Metric
from pape.metrics.rows import Rows
from pape.monitoring.explanation.account import BLANK_ROW, Explanation, Record
from pape.monitoring.explanation.additive import contributions
from pape.monitoring.explanation.binning import Binned, cut_column
from pape.monitoring.explanation.by_segment import cut_segments, segment_parts
from pape.monitoring.explanation.from_labels import reveal
from pape.monitoring.explanation.row_effects import Z_95, Mixture, Scored
from pape.problems.problem import Problem

MOST_ROWS = 50_000
"""Of each side. Totals use every row, and their split a random sample of this many."""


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
    asked = [cut_segments(column, old, new, features) for column in segments or []]
    mixture = Mixture(past.take(before), present.take(after))

    ends = {metric: (past.value(metric, size), present.value(metric)) for metric in metrics}
    defined = {metric: end - start for metric, (start, end) in ends.items() if np.isfinite(end - start)}
    effects = {metric: mixture.effects(metric, change, size) for metric, change in defined.items()}
    shares = contributions(list(by_feature.values()), [np.concatenate(sides) for sides in effects.values()])
    by_bin = dict(zip(effects, shares, strict=True))

    def parts(metric: Metric, start: float, end: float) -> Iterator[Record]:
        total = {"kind": "total", "reference": start, "value": end}
        if metric not in defined:
            yield total | {"description": f"undefined, since {metric.undefined_when}"}
            return
        revealed = reveal(problem, metric, present, period.labels, informed)
        unseen, by_row = revealed.by_row.sum(), np.nan_to_num(revealed.by_row)
        change = end - start + by_row.sum()
        chance = Z_95 * effects[metric][0].std() * np.sqrt(1 / len(past) + 1 / size)
        remark = "no more than chance would give" if abs(change) <= chance else ""
        yield total | {
            "value": start + change,
            "contribution": change,
            "from_labels": unseen,
            "description": remark,
        }

        found = _ranked((_feature(by_feature[key], bins) for key, bins in by_bin[metric].items()), change)
        yield from found
        yield {"kind": "other", "contribution": end - start - sum(part["contribution"] for part in found)}

        lower, upper = unseen - revealed.margin, unseen + revealed.margin
        if bounds and metric.name in bounds and by_row.any():
            lower, upper = bounds[metric.name]
        basis = f"{pd.notna(period.labels).sum():,} of {size:,} rows labelled"
        yield {"kind": "labels", "contribution": unseen, "lower": lower, "upper": upper, "description": basis}

        sampled = by_row[after] + (by_row.sum() - by_row[after].sum()) / len(after)
        for column in asked or [cut_segments(part["name"], old, new, features) for part in found[:1]]:
            yield from _ranked(segment_parts(column, *effects[metric], sampled), change)

    rows = [
        BLANK_ROW | {"metric": metric.name} | part
        for metric in metrics
        for part in parts(metric, *ends[metric])
    ]
    return Explanation(name, size, pd.DataFrame(rows))


def _sample(count: int) -> Ints:
    if count <= MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_ROWS, replace=False))


def _ranked(records: Iterable[Record], change: float) -> list[Record]:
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
