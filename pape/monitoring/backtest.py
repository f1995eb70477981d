"""How well each method would have done on the reference's own later rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.metrics.definitions import Metric, realized
from pape.monitoring.assessment import limits_of
from pape.monitoring.methods import FittedMethod
from pape.monitoring.progress import track
from pape.tracking.chunks import DEFAULT_CHUNK_SIZE
from pape.tracking.limits import FEWEST_ROWS

FEWEST_CHUNKS = 5
MOST_CHUNKS = 40


def run_backtest(
    rows: pd.DataFrame,
    methods: Sequence[str],
    fit: Callable[[str, pd.DataFrame], FittedMethod],
    metrics: Sequence[Metric],
    chunk_size: int | None,
) -> pd.DataFrame:
    past, chunks = _split(rows, chunk_size)
    truths = [
        realized(
            metrics, chunk["label"].to_numpy(dtype=bool), *map(np.asarray, (chunk.score, chunk.prediction))
        )
        for chunk in chunks
    ]
    unchanged = limits_of(past, metrics, {}).at(len(chunks[0]))
    records = [
        (name, "test_set", unchanged[name].reference, math.nan, math.nan, value)
        for truth in truths
        for name, value in truth.items()
    ]
    for key in methods:
        method = fit(key, past)
        for chunk, truth in zip(track(chunks, key, "chunk", len(chunks)), truths, strict=True):
            for name, estimate in method.estimate(chunk).items():
                records.append((name, key, estimate.value, estimate.lower, estimate.upper, truth[name]))
    columns = ["metric", "method", "estimate", "lower", "upper", "realized"]
    return _score(pd.DataFrame(records, columns=columns))


def _split(rows: pd.DataFrame, chunk_size: int | None) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    past, future = rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]
    size = chunk_size or int(np.clip(len(future) // FEWEST_CHUNKS, FEWEST_ROWS, DEFAULT_CHUNK_SIZE))
    count = len(future) // size
    if count < 2:
        raise InputError(
            f"A backtest with chunks of {size:,} needs {4 * size:,} reference rows, not {len(rows):,}."
        )
    if min(past["label"].nunique(), future["label"].nunique()) < 2:
        raise InputError(
            "Half of the reference has only one class. Put its rows in time order, or shuffle them."
        )
    starts = size * np.linspace(0, count - 1, min(count, MOST_CHUNKS)).round().astype(int)
    return past, [future.iloc[start : start + size] for start in starts]


def _score(records: pd.DataFrame) -> pd.DataFrame:
    error = records["estimate"] - records["realized"]
    width = records["upper"] - records["lower"]
    covered = records["realized"].between(records["lower"], records["upper"]).astype(float)
    scores = (
        records.assign(
            error=error, size=error.abs(), width=width, covered=covered.where((width + error).notna())
        )
        .groupby(["metric", "method"], as_index=False)
        .agg(
            chunks=("error", "count"),
            mae=("size", "mean"),
            bias=("error", "mean"),
            coverage=("covered", "mean"),
            width=("width", "mean"),
        )
    )
    return scores.sort_values(["metric", "mae"], ignore_index=True)
