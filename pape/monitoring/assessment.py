"""From chunks of clean rows to the table of estimates, alerts and realized values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from pape.estimators.result import Result
from pape.metrics.definitions import Metric, realized
from pape.metrics.rows import Rows
from pape.monitoring.concept import ConceptShift
from pape.monitoring.methods import FittedMethod
from pape.monitoring.reference import CleanReference
from pape.problems.binary import Binary
from pape.tracking.limits import FEWEST_ROWS, Limits

NOTICEABLE_SHIFT = 0.02
WARNING_SEPARATOR = " | "


def limits_of(rows: pd.DataFrame, metrics: Sequence[Metric], given: Mapping[str, float]) -> Limits:
    outputs = Rows.of(rows["score"].to_numpy(), rows["prediction"].to_numpy())
    return Limits(Binary(), metrics, outputs, rows["label"].to_numpy(), given)


class Assessment:
    """Collects a record for each chunk and metric."""

    def __init__(
        self,
        method: FittedMethod,
        reference: CleanReference,
        metrics: Sequence[Metric],
        limits: Mapping[str, float],
        frequency: str | None,
    ) -> None:
        self._method, self._reference, self._metrics, self._limits = method, reference, metrics, limits
        self._frequency = frequency
        self._whole = limits_of(reference.rows, metrics, limits)
        self._segment: tuple[str, Limits] | None = None
        self._records: list[dict[str, Any]] = []
        self._shift_by_feature: dict[str, float] = defaultdict(float)
        self.warnings_by_chunk: list[list[str]] = []

    def add(self, chunk: pd.DataFrame) -> None:
        result = self._method.estimate(chunk)
        labelled = chunk[["label", "score", "prediction"]].dropna()
        baseline = self._baseline(chunk)
        outcomes = self._outcomes(chunk, labelled, result, baseline)
        warnings = [*result.warnings, *self._own_warnings(chunk, len(labelled), baseline)]
        warnings += [
            f"Realized {metric.name} is undefined: {metric.undefined_when}."
            for metric in self._metrics
            if outcomes and math.isnan(outcomes[metric.name]["realized"]) and not result[metric.name].reason
        ]
        place, diagnostics = self._place(chunk), self._diagnostics(result)
        for name, estimate in result.items():
            reference, limit, _ = baseline.at(len(chunk))[name]
            outcome = outcomes.get(name, {})
            has_limit = not (math.isnan(limit) or math.isnan(estimate.value))
            self._records.append(
                {
                    "chunk": len(self.warnings_by_chunk),
                    "start": chunk["position"].iloc[0],
                    "stop": chunk["position"].iloc[-1] + 1,
                    "metric": name,
                    "estimate": estimate.value,
                    "lower": estimate.lower,
                    "upper": estimate.upper,
                    "realized": outcome.get("realized", math.nan),
                    "alert": len(chunk) >= FEWEST_ROWS and estimate.value < limit,
                    "warnings": WARNING_SEPARATOR.join(warnings),
                    **place,
                    "rows": len(chunk),
                    "labelled_rows": len(labelled),
                    "reference": reference,
                    "limit": limit,
                    "probability_below_limit": estimate.probability_below(limit) if has_limit else math.nan,
                    "realized_alert": outcome.get("realized_alert", False),
                    "outside_interval": outcome.get("outside_interval"),
                    "change_from_inputs": outcome.get("change_from_inputs", estimate.value - reference),
                    "change_unexplained": outcome.get("change_unexplained", math.nan),
                    **diagnostics,
                }
            )
        self.warnings_by_chunk.append(warnings)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._records).astype({"outside_interval": "boolean"})

    def shifted_features(self) -> dict[str, float]:
        total = sum(self._shift_by_feature.values())
        ranked = sorted(self._shift_by_feature.items(), key=lambda item: -item[1])
        return {name: shift / total for name, shift in ranked if shift >= 0.01 * total > 0}

    def _baseline(self, chunk: pd.DataFrame) -> Limits:
        """A segment is held to its own past, if the reference has enough of it."""
        rows = self._reference.rows
        if "segment" not in chunk or "segment" not in rows:
            return self._whole
        segment = chunk["segment"].iloc[0]
        if self._segment is None or self._segment[0] != segment:
            own = rows.loc[rows["segment"] == segment, ["label", "score", "prediction"]]
            enough = len(own) >= FEWEST_ROWS and own["label"].nunique() == 2
            self._segment = segment, limits_of(own, self._metrics, self._limits) if enough else self._whole
        return self._segment[1]

    def _own_warnings(self, chunk: pd.DataFrame, labelled: int, baseline: Limits) -> list[str]:
        warnings = []
        if len(chunk) < FEWEST_ROWS:
            warnings.append(f"Too few rows to raise an alert: {len(chunk)}, where {FEWEST_ROWS} are needed.")
        else:
            warnings += [
                f"No alert is possible on {metric.name}: on the reference it is undefined, or within noise of "
                "its lowest value. Use larger chunks, or set a limit."
                for metric in self._metrics
                if metric.higher_is_better
                and metric.name not in self._limits
                and not baseline.at(len(chunk))[metric.name].floor > metric.low
            ]
        if 0 < labelled < len(chunk):
            warnings.append(f"Partly labelled: realized values rest on {labelled:,} of {len(chunk):,} rows.")
        if "segment" in chunk and baseline is self._whole:
            warnings.append(
                "The reference has too little of this segment, so it is held to the whole reference."
            )
        return warnings

    def _outcomes(
        self, chunk: pd.DataFrame, labelled: pd.DataFrame, whole: Result, baseline: Limits
    ) -> dict[str, dict[str, Any]]:
        """What the arrived labels add to each metric's record."""
        if labelled.empty:
            return {}
        labels, scores, predictions = (labelled[column].to_numpy() for column in labelled)
        values = realized(self._metrics, labels == 1, scores, predictions)
        outcomes: dict[str, dict[str, Any]] = {name: {"realized": value} for name, value in values.items()}
        is_partial = len(labelled) < len(chunk)
        # Where one class's labels arrive first, the labelled rows say nothing about the model.
        if len(labelled) < FEWEST_ROWS or (is_partial and labels.min() == labels.max()):
            return outcomes
        # Compare like with like: the labelled rows may be the hard ones.
        result = self._method.estimate(chunk.loc[labelled.index]) if is_partial else whole
        chunk_reference = baseline.at(len(chunk))
        for name, value in values.items():
            estimate, (reference, limit, _) = result[name], baseline.at(len(labelled))[name]
            # Rows that were expected to do worse than the rest of their chunk are excused by that much.
            handicap = (whole[name].value - chunk_reference[name].reference) - (estimate.value - reference)
            outcomes[name]["realized_alert"] = value + (handicap if handicap > 0 else 0) < limit
            if not math.isnan(value + estimate.lower):
                outcomes[name] |= {
                    "outside_interval": not estimate.lower - 1e-9 <= value <= estimate.upper + 1e-9,
                    "change_from_inputs": estimate.value - reference,
                    "change_unexplained": value - estimate.value,
                }
        return outcomes

    def _place(self, chunk: pd.DataFrame) -> dict[str, Any]:
        place = {"segment": chunk["segment"].iloc[0]} if "segment" in chunk else {}
        if self._frequency:
            place["period"] = chunk["period"].iloc[0]
        if "time" in chunk:
            place |= {"first_time": chunk["time"].min(), "last_time": chunk["time"].max()}
        return place

    def _diagnostics(self, result: Result) -> dict[str, Any]:
        found = result.diagnostics
        drivers = dict(found.drivers) if found and found.shift >= NOTICEABLE_SHIFT else {}
        drivers.pop(self._reference.schema.segment or "", None)  # It differs from the reference by design.
        for name, share in drivers.items():
            self._shift_by_feature[name] += share * (found.shift if found else 0)
        return {
            "effective_sample_size": found.effective_sample_size if found else math.nan,
            "shift_strength": found.shift if found else math.nan,
            "outside_support": found.outside_support if found else math.nan,
            "shifted_features": ", ".join(list(drivers)[:3]),
        }


def mark_concept_shifts(table: pd.DataFrame, shifts: Iterable[ConceptShift]) -> None:
    for shift in shifts:
        rows = (table["metric"] == shift.metric) & table["chunk"].between(shift.first_chunk, shift.last_chunk)
        before = table.loc[rows, "warnings"]
        note = f"The concept has probably shifted: realized values keep falling {shift.side} their intervals."
        table.loc[rows, "warnings"] = before.where(before == "", before + WARNING_SEPARATOR) + note
