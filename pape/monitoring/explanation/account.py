"""An explanation, as a table and in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from pape.monitoring.output.wording import count, shared_format

BLANK_ROW = {
    **dict.fromkeys(["metric", "kind", "name", "level", "description"], ""),
    **dict.fromkeys(["contribution", "from_labels", "lower", "upper", "reference", "value"], math.nan),
}
MOST_SHOWN = 6


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why each metric differs from the reference.

    In `table`, a metric's rows of the kinds "feature", "other" and "labels" add up to its "total". So do the
    "segment" rows of any one column.
    """

    period: str
    rows: int
    table: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
        yield f"From the reference to {self.period} ({count(self.rows, 'row')})"
        for _, rows in self.table.groupby("metric", sort=False):
            yield ""
            yield from _account(rows)


def _account(rows: pd.DataFrame) -> Iterator[str]:
    total = rows.iloc[0]
    if pd.isna(total.contribution):
        yield f"{total.metric} is {total.description}."
        return
    style = shared_format(max(abs(total.reference), abs(total.value)))

    def line(amount: float, text: str, indent: int = 1) -> str:
        return f"{'  ' * indent}{'?' if pd.isna(amount) else format(amount, f'+z{style}'):>8}  {text}"

    def leading(parts: pd.DataFrame, texts: pd.Series, noun: str) -> Iterator[str]:
        shown = parts["contribution"].abs().rank(ascending=False, method="first") <= MOST_SHOWN
        yield from (
            line(amount, text, 2)
            for amount, text in zip(parts["contribution"][shown], texts[shown], strict=True)
        )
        if not shown.all():
            yield line(parts["contribution"][~shown].sum(), count((~shown).sum(), f"more {noun}"), 2)

    remark = f", {total.description}" if total.description else ""
    yield f"{total.metric} {total.reference:{style}} → {total.value:{style}} ({total.contribution:+z{style}}{remark})"
    features, other, labels = (rows[rows["kind"] == kind] for kind in ("feature", "other", "labels"))
    yield line(features["contribution"].sum() + other["contribution"].sum(), "from the inputs")
    if len(features):
        yield from leading(features, features["description"], "feature")
        yield line(other["contribution"].sum(), "no single feature", 2)
    revealed = labels.iloc[0]
    interval = f"; interval {revealed.lower:+z{style}} to {revealed.upper:+z{style}}" * bool(
        revealed.lower < revealed.upper
    )
    yield line(revealed.contribution, f"that only labels reveal ({revealed.description}{interval})")
    for name, levels in rows[rows["kind"] == "segment"].groupby("name", sort=False):
        yield f"  The same change, by {name}:"
        shown_by_labels = levels["from_labels"].map(
            lambda part: "" if pd.isna(part) else f"; labels reveal {part:+z{style}}"
        )
        yield from leading(
            levels, levels["level"] + ": " + levels["description"] + shown_by_labels, "segment"
        )
