"""The columns of the estimates, as they stand before any label."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pape.estimators.result import Result
from pape.tracking.limits import Band

NOTICEABLE_SHIFT = 0.02


def shift_by_feature(result: Result, segment_column: str | None) -> dict[str, float]:
    """Largest first. The segment is left out, since it differs from the reference by design."""
    if not (found := result.diagnostics) or found.shift < NOTICEABLE_SHIFT:
        return {}
    return {name: share * found.shift for name, share in found.drivers.items() if name != segment_column}


def records_of(
    rows: pd.DataFrame, result: Result, bands: Mapping[str, Band], shifted: Mapping[str, float]
) -> list[dict[str, Any]]:
    positions, found, records = rows.get("position", rows.index), result.diagnostics, []
    ends = {"start": int(positions.min()), "stop": int(positions.max()) + 1}
    place = {column: rows[column].iloc[0] for column in ("segment", "period") if column in rows}
    if "time" in rows:
        place |= {"first_time": rows["time"].min().isoformat(), "last_time": rows["time"].max().isoformat()}
    place |= {"rows": len(rows), "labelled_rows": int(rows["label"].count())}
    for name, estimate in result.items():
        reference, floor, ceiling = band = bands[name]
        limit, upper_limit = (ceiling, math.nan) if math.isnan(floor) else (floor, ceiling)
        sides = [(floor, estimate.probability_below), (ceiling, estimate.probability_above)]
        beyond = [probability(end) for end, probability in sides if not math.isnan(end)]
        records.append(
            {
                **ends,
                "metric": name,
                "estimate": estimate.value,
                "lower": estimate.lower,
                "upper": estimate.upper,
                "realized": math.nan,
                "alert": bool(band.alerts(estimate.value, len(rows))),
                "warnings": "",
                **place,
                "reference": reference,
                "limit": limit,
                "probability_below_limit": estimate.probability_below(limit) if beyond else math.nan,
                "realized_alert": False,
                "outside_interval": None,
                "change_from_inputs": estimate.value - reference,
                "change_unexplained": math.nan,
                "effective_sample_size": found.effective_sample_size if found else math.nan,
                "shift_strength": found.shift if found else math.nan,
                "outside_support": found.outside_support if found else math.nan,
                "shifted_features": ", ".join(list(shifted)[:3]),
                "upper_limit": upper_limit,
                "probability_beyond_limit": sum(beyond) if beyond else math.nan,
            }
        )
    return records
