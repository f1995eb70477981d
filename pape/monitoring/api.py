"""`Monitor` and `monitor`: estimates over time, from files or data frames."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from pape.base.notices import Notice, NoticeKind
from pape.errors import InputError
from pape.metrics.definitions import DEFAULT_METRICS, Metric, MetricSpecs, business_value, resolve_metrics
from pape.monitoring import storage
from pape.monitoring.assessment import Assessment, mark_concept_shifts
from pape.monitoring.backtest import run_backtest
from pape.monitoring.concept import find_concept_shifts
from pape.monitoring.cutting import cut
from pape.monitoring.estimates import Estimates
from pape.monitoring.methods import DEFAULT_METHOD, METHODS, FittedMethod, method_key, uses_features
from pape.monitoring.progress import announce, track, track_rows
from pape.monitoring.reference import CleanReference, Columns, read_reference
from pape.monitoring.schema import Schema
from pape.monitoring.summary import Source, summarize
from pape.problems.inputs import require_confidence
from pape.tables.sources import open_table
from pape.tracking.chunks import Chunking
from pape.tracking.limits import check_limits


@dataclass(eq=False)
class Monitor:
    """Estimates a binary classifier's performance on batches of production rows.

    Tables are paths (CSV, TSV, Parquet), pandas or polars frames, or Arrow tables.

    label, score, prediction
        Columns. Without `prediction`, predictions are score > 0.5. Production may lack labels, or have some.
    features, categorical
        By default every other column, less ids, row numbers and dates. Text columns are always categorical.
    timestamp, segment
        The column that calendar periods come from, and one whose values are each monitored apart.
    method
        "doubly_robust", "pape" or "cbpe".
    value_matrix
        What each outcome is worth, `[[tn, fp], [fn, tp]]`. Adds the metric `business_value`, per row.
    limits
        Floors by metric. Other metrics get the reference's value less three standard errors.
    """

    label: str
    score: str
    _: KW_ONLY
    prediction: str | None = None
    positive_label: Any = None
    features: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    timestamp: str | None = None
    segment: str | None = None
    method: str = DEFAULT_METHOD
    metrics: MetricSpecs = DEFAULT_METRICS
    value_matrix: Any = None
    limits: Mapping[str, float] | None = None
    confidence: float = 0.95
    random_state: int = 0

    def fit(self, reference: Any) -> Self:
        """Read and check the labelled reference. `notes_` then says how its columns are used, and its faults."""
        vars(self).pop("_reference", None)
        self._check_settings()
        return self._adopt(self._read(reference, uses_features(method_key(self.method))))

    def estimate(
        self,
        production: Any,
        *,
        chunk_size: int | None = None,
        chunks: int | None = None,
        period: str | None = None,
        date_format: str | None = None,
    ) -> Estimates:
        """Estimate each metric on each chunk.

        Chunks have `chunk_size` rows (2,000 by default), or number `chunks` (1 for the whole batch), or
        follow a `period` of the timestamp: "hour", "day", "week", "month", "quarter" or "year".
        """
        reference, metrics = self._require_reference(), self._resolve_metrics()
        chunking, limits = Chunking(chunk_size, chunks, period), check_limits(self.limits, metrics)
        if (period or date_format) and not reference.schema.timestamp:
            raise InputError(
                "Periods and date formats need a column of dates: give --timestamp (timestamp=)."
            )
        table = open_table(production, "production", reference.schema.score)
        pieces = track_rows(reference.schema.read_production(table, date_format), table.known_rows)
        with cut(pieces, chunking) as (total, frames):
            assessment = Assessment(self._trained(), reference, metrics, limits, chunking.frequency)
            for chunk in track(frames, "Estimating", "chunk", total):
                assessment.add(chunk)

        estimates = Estimates(assessment.table())
        concept_shifts = find_concept_shifts(estimates, self.confidence)
        mark_concept_shifts(estimates, concept_shifts)
        estimates.summary = summarize(
            estimates,
            metrics=metrics,
            reference=Source("reference", len(reference.rows)),
            method=method_key(self.method),
            confidence=self.confidence,
            notes=reference.notes,
            notices={
                chunk: [
                    text if isinstance(text, Notice) else NoticeKind(text, "{text}")(text=text)
                    for text in texts
                ]
                for chunk, texts in enumerate(assessment.warnings_by_chunk)
            },
            concept_shifts=concept_shifts,
            shifted_features=assessment.shifted_features(),
        )
        return estimates

    def backtest(
        self, reference: Any, *, chunk_size: int | None = None, methods: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Fit each method on the first half of the reference, and score it on chunks of the second.

        Needs no `fit`. The method `test_set` in the result assumes that nothing changed.
        """
        self._check_settings()
        keys = list(dict.fromkeys(map(method_key, _names(methods) or METHODS)))
        size = Chunking(size=chunk_size).size
        clean = self._read(reference, any(map(uses_features, keys)))

        def train(key: str, rows: pd.DataFrame) -> FittedMethod:
            return self._train(key, clean.schema, rows)

        scores = run_backtest(clean.rows, keys, train, self._resolve_metrics(), size)
        scores.attrs["notes"] = [*clean.notes, *clean.warnings]
        if self.timestamp or self.segment:
            scores.attrs["notes"].append(
                "A backtest takes the rows in their order, and all segments together."
            )
        return scores

    def save(self, path: str | os.PathLike) -> None:
        """Write the settings and the reference's rows. Guard the file as you do the data."""
        reference = self._require_reference()
        names = [self.metrics] if isinstance(self.metrics, str) else self.metrics
        if (
            isinstance(names, Mapping)
            or not isinstance(names, Iterable)
            or not all(type(n) is str for n in names)
        ):
            raise InputError(
                "A saved monitor holds no code, so metrics must be built-in names or value_matrix."
            )
        schema = reference.schema
        settings = {field.name: getattr(self, field.name) for field in fields(self)} | {
            **{role: getattr(schema, role) for role in _COLUMN_SETTINGS},
            "positive_label": schema.coding.positive,
            "metrics": list(names),
            "value_matrix": None if self.value_matrix is None else np.asarray(self.value_matrix).tolist(),
            "limits": check_limits(self.limits, self._resolve_metrics()),
            "confidence": float(self.confidence),
            "random_state": int(self.random_state),
        }
        storage.write_monitor(Path(path).expanduser(), settings, reference)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Open a saved monitor. It holds no code or model: the method trains again, from the same seed."""
        settings, reference = storage.read_monitor(Path(path).expanduser())
        try:
            loaded = cls(**settings)
        except TypeError as error:
            raise InputError(f"The settings in {path} are damaged ({error}). Fit it again.") from error
        loaded._check_settings()
        return loaded._adopt(reference)

    def _adopt(self, reference: CleanReference) -> Self:
        self._reference, self.notes_ = reference, [*reference.notes, *reference.warnings]
        self._method: FittedMethod | None = None
        return self

    def _trained(self) -> FittedMethod:
        """Training waits until production has been read, so that a mistake there is reported at once."""
        if self._method is None:
            self._method = self._train(method_key(self.method), self._reference.schema, self._reference.rows)
        return self._method

    def _train(self, key: str, schema: Schema, rows: pd.DataFrame) -> FittedMethod:
        with announce(f"Training {key} on {len(rows):,} reference rows"):
            return FittedMethod(
                key, schema, rows, self._resolve_metrics(), self.confidence, self.random_state
            )

    def _read(self, reference: Any, use_features: bool) -> CleanReference:
        optional = (self.prediction, self.timestamp, self.segment)
        prediction, timestamp, segment = (None if name is None else str(name) for name in optional)
        features, categorical = _names(self.features), _names(self.categorical) or []
        columns = Columns(
            str(self.label), str(self.score), prediction, timestamp, segment, features, categorical
        )
        return read_reference(reference, columns, self.positive_label, use_features)

    def _require_reference(self) -> CleanReference:
        if not hasattr(self, "_reference"):
            raise NotFittedError("This Monitor is not fitted yet. Call fit on the reference first.")
        return self._reference

    def _resolve_metrics(self) -> list[Metric]:
        if self.value_matrix is None:
            return resolve_metrics(self.metrics)
        value = business_value(self.value_matrix, per_row=True)
        specs = [self.metrics] if isinstance(self.metrics, str) else self.metrics
        if isinstance(specs, Sequence):
            specs = [value if spec == value.name else spec for spec in specs]
        return resolve_metrics([*resolve_metrics(specs), value])

    def _check_settings(self) -> None:
        method_key(self.method)
        require_confidence(self.confidence)
        check_limits(self.limits, self._resolve_metrics())
        if not isinstance(self.random_state, Integral) or self.random_state < 0:
            raise InputError(f"The seed must be a whole number from 0 up, not {self.random_state!r}.")


_COLUMN_SETTINGS = ("label", "score", "prediction", "features", "categorical", "timestamp", "segment")


def monitor(
    reference: Any,
    production: Any,
    *,
    label: str,
    score: str,
    chunk_size: int | None = None,
    chunks: int | None = None,
    period: str | None = None,
    date_format: str | None = None,
    **settings: Any,
) -> Estimates:
    """Estimate performance on each chunk of `production`. Other settings are those of `Monitor`.

    >>> rng = np.random.default_rng(0)
    >>> rows = pd.DataFrame({"score": rng.random(6_000)})
    >>> rows["churned"] = rng.random(6_000) < rows["score"]
    >>> table = monitor(rows[:4_000], rows[4_000:], label="churned", score="score", method="cbpe", chunks=1)
    >>> table[["start", "stop", "metric", "alert"]]
       start  stop    metric  alert
    0      0  2000  accuracy  False
    1      0  2000        f1  False
    2      0  2000   roc_auc  False
    """
    fitted = Monitor(label, score, **settings).fit(reference)
    return fitted.estimate(
        production, chunk_size=chunk_size, chunks=chunks, period=period, date_format=date_format
    )


def _names(names: Iterable[Any] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else [str(name) for name in names]
