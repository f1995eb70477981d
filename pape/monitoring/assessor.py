"""From a chunk of clean rows and its estimates to its limits, alerts, status and realized values."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from pape.base.notices import Notice
from pape.estimators.result import Estimate, Result
from pape.metrics.definitions import Metric, evaluate
from pape.monitoring import notices
from pape.monitoring.assessment import Assessment
from pape.monitoring.estimates import Estimates
from pape.monitoring.methods import Method, method_needs
from pape.monitoring.outcomes import compare, label_free_estimates
from pape.monitoring.tabulation import tabulate
from pape.monitoring.yardstick import Yardstick
from pape.tracking.concept import Evidence
from pape.tracking.limits import FEWEST_ROWS, Band
from pape.tracking.replay import LABELS_AT_HAND, Chunk, replay
from pape.tracking.tracker import HINDSIGHT
from pape.uncertainty.forecast import Forecast

NOTICEABLE_SHIFT = 0.02


class Assessor:
    def __init__(self, method: Method, limits: Mapping[str, float]) -> None:
        self._method, self._given = method, limits
        self._schema, self._metrics = method.schema, method.metrics
        self._uses_labels = method_needs(method.key).labels
        self._yardsticks = dict[str | None, Yardstick]()

    @property
    def metrics(self) -> Sequence[Metric]:
        return self._metrics

    def run(self, frames: Iterable[pd.DataFrame]) -> Iterator[Assessment]:
        """Assess chunks that come by segment, and then in time order."""
        for segment, own in groupby(frames, _segment_of):
            method = self.method(segment)
            steps = replay(method, map(self.chunk, own), LABELS_AT_HAND, hindsight=HINDSIGHT)
            for number, (chunk, estimate) in enumerate(steps):
                forecast = method.forecast(number, labels=False) if self._uses_labels else None
                yield self.assess(chunk.source, estimate(), forecast)
                if self._uses_labels:
                    method.forget(number)

    def method(self, segment: str | None = None) -> Any:
        return self._method.for_segment(segment)

    def chunk(self, rows: pd.DataFrame) -> Chunk:
        labels = rows["label"].to_numpy(dtype=float)
        if self._yardstick(rows).is_unfair(labels):
            labels = np.full(len(rows), np.nan)
        return self._method.chunk(rows, labels)

    def assess(
        self, rows: pd.DataFrame, result: Result, forecast: Forecast | None = None, complete: bool = True
    ) -> Assessment:
        """`forecast` is the label-free one, for a method whose `result` has used labels."""
        size, labelled = len(rows), int(rows["label"].count())
        bands = self._yardstick(rows).limits.at(size)
        outcomes, evidence = self._outcomes(rows, result, forecast or result.forecast)
        diagnostics, shift_by_feature = self._diagnostics(result)
        records = [
            _record(rows, name, estimate, bands[name]) | outcomes[name] | diagnostics
            for name, estimate in result.items()
        ]
        for record in records:
            record |= {kind: record[kind] and complete for kind in ("alert", "realized_alert")}
        judged = any(self._can_alert(m, bands[m.name]) and not result[m.name].reason for m in self._metrics)
        doubted = result.cannot_tell and labelled < size
        status = "ok" if complete and size >= FEWEST_ROWS and judged and not doubted else "cannot_tell"
        alerted = any(record["alert"] or record["realized_alert"] for record in records)
        named = {notice.code: notice for notice in self._method.reference_notices(_segment_of(rows))}
        found = [*named.values(), *(notice for notice in result.warnings if notice.code not in named)]
        found += self._notices(rows, bands, complete)
        found += [notices.UNFAIR_LABELS(labelled=labelled)] if labelled and not evidence else []
        found += [
            notices.REALIZED_UNDEFINED(metric=metric.name, reason=metric.undefined_when)
            for metric, record in zip(self._metrics, records, strict=True)
            if labelled and math.isnan(record["realized"]) and not result[metric.name].reason
        ]
        records = [
            record | {"status": "alert" if alerted else status, "filling": not complete} for record in records
        ]
        first_instant = rows["instant"].min().isoformat() if "instant" in rows else None
        return Assessment(records, found, evidence, shift_by_feature, first_instant)

    def tabulate(self, assessments: Sequence[Assessment], **facts: Any) -> Estimates:
        return tabulate(self._method, assessments, **facts)

    def _yardstick(self, rows: pd.DataFrame) -> Yardstick:
        segment = _segment_of(rows) if _segment_of(rows) in self._method.known_segments else None
        if segment not in self._yardsticks:
            self._yardsticks[segment] = Yardstick(
                self._method.rows(segment), self._schema, self._metrics, self._given
            )
        return self._yardsticks[segment]

    def _can_alert(self, metric: Metric, band: Band) -> bool:
        return metric.name in self._given or band.floor > metric.low or band.ceiling < metric.high

    def _notices(self, rows: pd.DataFrame, bands: Mapping[str, Band], complete: bool) -> Iterator[Notice]:
        yardstick, labelled = self._yardstick(rows), int(rows["label"].count())
        if not complete:
            yield notices.STILL_FILLING()
        elif len(rows) < FEWEST_ROWS:
            yield notices.TOO_FEW_ROWS(rows=len(rows), needed=FEWEST_ROWS)
        else:
            deaf = [
                metric.name for metric in self._metrics if not self._can_alert(metric, bands[metric.name])
            ]
            yield from (notices.NO_ALERT_POSSIBLE(metric=name) for name in deaf)
        if 0 < labelled < len(rows):
            yield notices.PARTLY_LABELLED(labelled=labelled, rows=len(rows))
        if "segment" in rows and _segment_of(rows) not in self._method.known_segments:
            yield notices.THIN_SEGMENT()
        yield from yardstick.empty_features(rows)

    def _outcomes(
        self, rows: pd.DataFrame, result: Result, forecast: Forecast
    ) -> tuple[dict[str, dict[str, Any]], dict[str, Evidence]]:
        """What the labels add to each metric's record, and to the check of the concept."""
        metrics, yardstick, labels = self._metrics, self._yardstick(rows), rows["label"].to_numpy(dtype=float)
        size, known = len(rows), np.flatnonzero(~np.isnan(labels))
        outcomes: dict[str, dict[str, Any]] = {name: {} for name in result}
        whole = {name: estimate.value for name, estimate in result.items()}
        if self._uses_labels:
            whole = evaluate(metrics, forecast.rows, forecast.expected)
            for name, value in whole.items():
                outcomes[name]["change_from_inputs"] = value - yardstick.limits.at(size)[name].reference
                outcomes[name]["change_unexplained"] = result[name].value - value
        if not len(known):
            return outcomes, {}
        sample = forecast.take(known)
        terms = self._schema.problem.terms(sample.rows, labels[known])
        realized = evaluate(metrics, sample.rows, terms)
        for name, value in realized.items():
            outcomes[name]["realized"] = value
        if yardstick.is_unfair(labels):
            return outcomes, {}
        if len(known) >= FEWEST_ROWS:
            is_at_hand = len(known) == size and not self._uses_labels
            expected = (
                result if is_at_hand else label_free_estimates(metrics, sample, self._method.confidence)
            )
            for name, value in realized.items():
                found = compare(name, value, expected[name], len(known), whole[name], size, yardstick.limits)
                outcomes[name] = found._asdict() | outcomes[name]
        return outcomes, {metric.name: Evidence.of(metric, forecast, known, terms) for metric in metrics}

    def _diagnostics(self, result: Result) -> tuple[dict[str, Any], dict[str, float]]:
        found = result.diagnostics
        drivers = found.drivers if found and found.shift >= NOTICEABLE_SHIFT else {}
        # The segment differs from the reference by design.
        shifts = {name: share * found.shift for name, share in drivers.items() if found}
        shifts.pop(self._schema.roles.segment or "", None)
        columns = {
            "effective_sample_size": found.effective_sample_size if found else math.nan,
            "shift_strength": found.shift if found else math.nan,
            "outside_support": found.outside_support if found else math.nan,
            "shifted_features": ", ".join(list(shifts)[:3]),
        }
        return columns, shifts


def _segment_of(rows: pd.DataFrame) -> str | None:
    return rows["segment"].iloc[0] if "segment" in rows else None


def _record(rows: pd.DataFrame, metric: str, estimate: Estimate, band: Band) -> dict[str, Any]:
    """As it stands without labels."""
    positions = rows.get("position", rows.index)
    place = {column: rows[column].iloc[0] for column in ("segment", "period") if column in rows}
    if "time" in rows:
        place |= {"first_time": rows["time"].min().isoformat(), "last_time": rows["time"].max().isoformat()}
    limit, upper_limit = (band.ceiling, math.nan) if math.isnan(band.floor) else (band.floor, band.ceiling)
    has_limit = not math.isnan(limit)
    sides = [(band.floor, estimate.probability_below), (band.ceiling, estimate.probability_above)]
    beyond = sum(probability(end) for end, probability in sides if not math.isnan(end))
    return {
        "start": int(positions.min()),
        "stop": int(positions.max()) + 1,
        "metric": metric,
        "estimate": estimate.value,
        "lower": estimate.lower,
        "upper": estimate.upper,
        "realized": math.nan,
        "alert": bool(band.alerts(estimate.value, len(rows))),
        "warnings": "",
        **place,
        "rows": len(rows),
        "labelled_rows": int(rows["label"].count()),
        "reference": band.reference,
        "limit": limit,
        "upper_limit": upper_limit,
        "probability_below_limit": estimate.probability_below(limit) if has_limit else math.nan,
        "probability_beyond_limit": beyond if has_limit else math.nan,
        "realized_alert": False,
        "outside_interval": None,
        "change_from_inputs": estimate.value - band.reference,
        "change_unexplained": math.nan,
    }
