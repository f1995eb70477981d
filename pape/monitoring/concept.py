"""Telling from arrived labels that P(label | features) has changed."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.stats import binom

FALSE_ALARM_RATE = 0.05
FEWEST_MISSES = 3
NOTABLE_OUTSIDE_SUPPORT = 0.1


@dataclass(frozen=True)
class ConceptShift:
    """Realized values kept falling on one side of their intervals. Changes are means over the chunks."""

    metric: str
    segment: str | None
    side: str
    first_chunk: int
    last_chunk: int
    misses: int
    labelled_chunks: int
    change_from_inputs: float
    change_unexplained: float
    outside_support: float

    def __str__(self) -> str:
        where = "" if self.segment is None else f" in segment {self.segment!r}"
        total = self.change_from_inputs + self.change_unexplained
        doubt = ""
        if self.outside_support > NOTABLE_OUTSIDE_SUPPORT:
            doubt = f" Rows unlike any in the reference ({self.outside_support:.0%}) may also be the cause."
        return (
            f"The concept has probably shifted{where}: realized {self.metric} fell {self.side} its interval "
            f"in {self.misses} of {self.labelled_chunks} labelled chunks from {self.first_chunk} to "
            f"{self.last_chunk}. Of its mean change from the reference, {total:+.3f}, the inputs explain "
            f"{self.change_from_inputs:+.3f} and leave {self.change_unexplained:+.3f}.{doubt}"
        )


def find_concept_shifts(table: pd.DataFrame, confidence: float) -> list[ConceptShift]:
    judged = table[table["outside_interval"].notna()]
    series = judged.groupby([key for key in ("segment", "metric") if key in table], sort=False)
    shifts = []
    for _, rows in series:
        outside, unexplained = rows["outside_interval"].to_numpy(bool), rows["change_unexplained"].to_numpy()
        for side, misses in [("below", outside & (unexplained < 0)), ("above", outside & (unexplained > 0))]:
            # All chunks share one reference, so their misses are correlated: allow twice the nominal rate.
            span = _suspect_span(misses, 1 - confidence, FALSE_ALARM_RATE / (2 * series.ngroups))
            if span:
                shifts.append(_describe(rows.iloc[span], side, int(misses[span].sum())))
    return shifts


def _suspect_span(misses: np.ndarray, miss_rate: float, level: float) -> slice | None:
    """The chunks with more misses than chance explains: all through the series, or in one unbroken run."""
    if misses.sum() < FEWEST_MISSES:
        return None
    places = np.flatnonzero(misses)
    if binom.sf(len(places) - 1, len(misses), miss_rate) < level:
        return slice(places[0], places[-1] + 1)
    runs = [list(run) for missed, run in groupby(range(len(misses)), key=misses.__getitem__) if missed]
    run = max(runs, key=len)
    if len(run) >= FEWEST_MISSES and len(misses) * miss_rate ** len(run) < level:
        return slice(run[0], run[-1] + 1)
    return None


def _describe(rows: pd.DataFrame, side: str, misses: int) -> ConceptShift:
    return ConceptShift(
        metric=rows["metric"].iloc[0],
        segment=rows["segment"].iloc[0] if "segment" in rows else None,
        side=side,
        first_chunk=int(rows["chunk"].iloc[0]),
        last_chunk=int(rows["chunk"].iloc[-1]),
        misses=misses,
        labelled_chunks=len(rows),
        change_from_inputs=float(rows["change_from_inputs"].mean()),
        change_unexplained=float(rows["change_unexplained"].mean()),
        outside_support=float(rows["outside_support"].mean()),
    )
