"""A column of the reference and the period, cut into the same bins, and its shift in plain words."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from pandas.api import types

from pape.base.arrays import Floats, Ints
from pape.base.names import quoted, spelling

MISSING, OTHERS = "(missing)", "(others)"


@dataclass(frozen=True)
class Binned:
    """The reference's rows come first in `values` and `codes`, and the period's from `split` on."""

    name: str
    values: pd.Series
    split: int
    codes: Ints
    labels: list[str]
    ordered: int
    """So many of the first bins are ranges of numbers, in order."""

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        before, after = (
            np.bincount(codes, minlength=len(self.labels)) / max(1, len(codes))
            for codes in np.split(self.codes, [self.split])
        )
        return before, after

    def shift(self, place: int) -> str:
        """Such as "median lead_time 87 → 18". `place` is the bin that mattered most."""
        before, after = self.values[: self.split].dropna(), self.values[self.split :].dropna()
        if place >= self.ordered or before.empty or after.empty:
            place = place if place >= self.ordered else self.ordered
            level = (
                self.labels[place]
                if self.labels[place] in (MISSING, OTHERS)
                else quoted([self.labels[place]])
            )
            return f"{self.name} is {level} in {self.share(place)} of rows"
        (low, middle, high), (new_low, new_middle, new_high) = (
            side.quantile([0.25, 0.5, 0.75]) for side in (before, after)
        )
        moved, stretched = abs(new_middle - middle), abs((new_high - new_low) - (high - low))
        if moved > stretched / 4 and (texts := _apart(middle, new_middle)):
            return f"median {self.name} {' → '.join(texts)}"
        if stretched and self.ordered > 4:
            old, new = (f"{short(a)} to {short(b)}" for a, b in [(low, high), (new_low, new_high)])
            return f"middle half of {self.name} {old} → {new}"
        return f"{self.name} is {self.labels[place]} in {self.share(place)} of rows"

    def share(self, place: int) -> str:
        before, after = (shares[place] for shares in self.shares)
        digits = 1 if max(before, after) < 0.1 or abs(after - before) < 0.02 else 0
        return f"{before:.{digits}%} → {after:.{digits}%}" if self.split else f"{after:.{digits}%}"


def cut_column(name: str, reference: pd.Series | None, period: pd.Series, ranges: int, levels: int) -> Binned:
    """Into at most `ranges` ranges of numbers, or the commonest `levels` values."""
    sides = [period] if reference is None else [reference, period]
    split = 0 if reference is None else len(reference)
    if all(
        side.isna().all() or (types.is_numeric_dtype(side) and not types.is_bool_dtype(side))
        for side in sides
    ):
        values = pd.Series(np.concatenate([side.to_numpy(float, na_value=np.nan) for side in sides]))
        values = values.clip(-1e300, 1e300)
        codes, labels = _ranges(values.to_numpy(), split, ranges)
        return Binned(name, values, split, codes, [*labels, MISSING], len(labels))
    codes, distinct = pd.factorize(pd.concat([side.astype(object) for side in sides], ignore_index=True))
    values = pd.Series(np.array([*map(spelling, distinct), MISSING], dtype=object)[codes])
    weights = np.where(np.arange(len(values)) < split, 1 / max(1, split), 1 / len(period))
    kept = pd.Series(weights).groupby(values).sum().nlargest(levels).index
    return Binned(name, values, split, kept.get_indexer(values) % (len(kept) + 1), [*kept, OTHERS], 0)


def _ranges(values: Floats, split: int, most: int) -> tuple[Ints, list[str]]:
    """Both sides get a say in the edges, however few rows one has. Missing values get the last code."""
    known = ~np.isnan(values)
    distinct = np.unique(values[known])
    if len(distinct) <= most:
        edges, labels = distinct[:-1], [short(value, 12) for value in distinct]
    else:
        weights = np.where(np.arange(len(values)) < split, 1 / max(1, split), 1 / (len(values) - split))[
            known
        ]
        edges = np.quantile(values[known], np.arange(1, most) / most, weights=weights, method="inverted_cdf")
        # A value that fills the top bins still gets a bin of its own.
        edges = np.unique(np.minimum(edges, distinct[-2]))
        texts = _apart(*edges) or [repr(float(edge)) for edge in edges]
        labels = [
            f"up to {texts[0]}",
            *(f"over {a}, up to {b}" for a, b in pairwise(texts)),
            f"over {texts[-1]}",
        ]
    return np.where(known, np.searchsorted(edges, values), len(labels)), labels


def short(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def _apart(*values: float) -> list[str]:
    """The values in the fewest digits that tell them apart. Empty if nothing does."""
    options = ([short(value, digits) for value in values] for digits in range(3, 10))
    return next((texts for texts in options if len(set(texts)) == len(values)), [])
