"""What a run found, in the words that the terminal and the HTML report share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from pape.monitoring.concept import ConceptShift


@dataclass(frozen=True)
class Summary:
    method: str
    confidence: float
    notes: list[str]
    """Which columns were used, and how."""
    warnings: list[str]
    """Each kind of warning once, with the chunks that it concerns."""
    concept_shifts: list[ConceptShift]
    shifted_features: dict[str, float]
    """Each feature's share of the shift over all chunks, largest first."""


def group_warnings(warnings_by_chunk: Sequence[Sequence[str]]) -> list[str]:
    """Merge the warnings that differ only in their figures or in the features that they blame."""
    kinds: dict[str, dict[int, str]] = {}
    for chunk, warnings in enumerate(warnings_by_chunk):
        for warning in warnings:
            kind = re.sub(r"(?<=in )('[^']*'(, )?)+|\d+([.,]\d+)*", "", warning)
            kinds.setdefault(kind, {}).setdefault(chunk, warning)
    lines = []
    for texts in kinds.values():
        chunk, text = next(iter(texts.items()))
        example = f" (as in chunk {chunk})" if len(set(texts.values())) > 1 else ""
        lines.append(f"{name_chunks(texts).capitalize()}{example}: {text}")
    return lines


def name_chunks(chunks: Iterable[int], most_runs: int = 8) -> str:
    """Such as "chunks 0-3, 7"."""
    numbers = sorted(set(chunks))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])]
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:most_runs]]
    rest = sum(map(len, runs[most_runs:]))
    return f"chunk{'s' * (len(numbers) > 1)} {', '.join(shown)}" + (f" and {rest:,} more" if rest else "")


def alert_lines(table: pd.DataFrame) -> list[str]:
    lines = []
    for column, kind in [("alert", "Estimated"), ("realized_alert", "Realized")]:
        for metric, chunks in table[table[column]].groupby("metric", sort=False)["chunk"]:
            lines.append(f"{kind} {metric} is below its limit in {name_chunks(chunks)}.")
    return lines


def most_telling(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows of one metric, in order: the latest alerts and the latest chunks."""
    alerts = rows[rows["alert"] | rows["realized_alert"]].tail(count * 2 // 3)
    return pd.concat([alerts, rows.drop(alerts.index).tail(count - len(alerts))]).sort_index()


def format_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """One metric's rows as text for people, without the columns that would be empty."""
    text = pd.DataFrame({"chunk": rows["chunk"].astype(str)})
    for column in ("segment", "period"):
        if column in rows:
            text[column] = rows[column]
    text["rows"] = rows["rows"].map("{:,}".format)
    text["estimate"] = rows["estimate"].map(format_number).replace("", "undefined")
    bounds = rows["lower"].map(format_number) + " to " + rows["upper"].map(format_number)
    text["interval"] = bounds.where(rows["lower"].notna(), "")
    partly = (rows["labelled_rows"] < rows["rows"]) & rows["realized"].notna()
    text["realized"] = rows["realized"].map(format_number) + partly.map({True: "*", False: ""})
    text["limit"] = rows["limit"].map(format_number)
    text["P(below)"] = rows["probability_below_limit"].map(_format_probability)
    text["alert"] = rows["realized_alert"].map({True: "realized", False: ""}).mask(rows["alert"], "ALERT")
    return text.loc[:, (text != "").any()]


def format_number(value: float) -> str:
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def _format_probability(probability: float) -> str:
    if pd.isna(probability):
        return ""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"
