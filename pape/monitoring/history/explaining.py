"""Handing stored periods to the explanation."""

from collections.abc import Sequence
from sqlite3 import Row

import numpy as np
import pandas as pd

from pape.metrics.definitions import Metric
from pape.metrics.rows import widened
from pape.monitoring.api import Monitor
from pape.monitoring.explanation import Explanation, Sample, explain
from pape.monitoring.history.chunks import label_free_result, labelled_rows, tracker_at
from pape.monitoring.history.store import EXTRA, REFERENCE, Store
from pape.monitoring.methods import method_key, method_needs
from pape.monitoring.output.places import span_of_periods
from pape.tables.schema import Schema


def explain_chunks(
    store: Store,
    monitor: Monitor,
    chunks: list[Row],
    metrics: Sequence[Metric],
    segments: Sequence[str] | None,
) -> Explanation:
    assessor, schema = monitor.assessor(), monitor.schema_
    frames, expected, informed, bounds = [], [], [], None
    for chunk in chunks:
        rows = labelled_rows(store, chunk)
        frames.append(rows.assign(label=assessor.chunk(rows).labels))
        if method_needs(method_key(monitor.method)).labels:
            tracker, number = tracker_at(store, assessor, chunk, rows)
            expected.append(tracker.forecast(number, labels=False).expected)
            informed.append(tracker.forecast(number).expected)
            if len(chunks) == 1:
                bounds = {
                    name: (change.lower, change.upper) for name, change in tracker.explain(number).items()
                }
        else:
            forecast = label_free_result(assessor, chunk, rows).forecast
            assert forecast is not None
            expected.append(forecast.expected)
    reference = _sample(
        schema, monitor.reference_.rows.reset_index(drop=True).join(store.read_rows(REFERENCE))
    )
    width = max((terms.shape[1] for terms in informed), default=0)
    return explain(
        schema.problem,
        metrics,
        reference=reference,
        period=_sample(schema, pd.concat(frames, ignore_index=True)),
        expected=np.concatenate(expected),
        informed=np.concatenate([widened(terms, width) for terms in informed]) if informed else None,
        features=_inputs(schema, reference),
        segments=segments,
        name=_name(list(dict.fromkeys(chunk["name"] for chunk in chunks))),
        bounds=bounds,
    )


def _sample(schema: Schema, rows: pd.DataFrame) -> Sample:
    """With every column under the user's name."""
    roles = schema.roles
    names = {f"x{place}": name for place, name in enumerate(schema.features)}
    names |= {column: column.removeprefix(EXTRA) for column in rows if column.startswith(EXTRA)}
    if "segment" in rows and roles.segment and roles.segment not in schema.features:
        names["segment"] = roles.segment
    columns = rows[list(names)].rename(columns=names)
    dates = {name: pd.to_datetime(columns[name], unit="s") for name in schema.dates}
    if "time" in rows and roles.timestamp:
        dates[roles.timestamp] = rows["time"]
    columns = columns.assign(**dates)
    return Sample(
        columns, schema.problem.rows(schema.scores(rows), schema.predictions(rows)), schema.labels(rows)
    )


def _inputs(schema: Schema, reference: Sample) -> list[str]:
    """A column of the model's own predictions would take the blame for whatever moved them."""
    predicted, columns = pd.factorize(reference.rows.predictions)[0], reference.columns
    inputs = [name for name in schema.features if (pd.factorize(columns[name])[0] != predicted).any()]
    return inputs if inputs and schema.problem.classes else list(schema.features)


def _name(periods: list[str]) -> str:
    if len(periods) > 2:
        return f"the {len(periods)} periods of {span_of_periods(periods)}"
    return " and ".join(f"the week of {name.split('/')[0]}" if "/" in name else name for name in periods)
