"""The steps of an update: storing what is new, estimating what that changes, and gathering what must be told."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from pape.base.names import quoted
from pape.base.notices import Notice
from pape.monitoring.checks import MISSING_PERIODS, NEW_CLASSES, UNSCORED_ROWS
from pape.monitoring.estimates import Estimates
from pape.monitoring.history.alerts import pop_unnotified
from pape.monitoring.history.models import Model, Models
from pape.monitoring.history.new_labels import NewLabels, match_waiting_labels
from pape.monitoring.history.new_rows import NewRows
from pape.monitoring.history.revision import mark_stale_by_time, record_revisions, revise
from pape.monitoring.history.store import Store
from pape.monitoring.history.timeline import Tabulated, own_table, timeline
from pape.monitoring.summary import Summary
from pape.tables.sources import files_of
from pape.tracking.chunks import Chunking

Tables = list[tuple[Model, Tabulated]]
"""Of each model that has rows."""


@dataclass(frozen=True)
class Update:
    """What one update changed, and what it has to announce."""

    rows: int
    labels: int
    """How many were new, or corrected."""
    periods: list[str]
    """Those whose estimates or statuses are new, or revised."""
    new_alerts: list[Notice]
    faults: list[Notice]
    """Each alert and fault is announced by one update only."""
    estimates: Estimates | None = field(default=None, repr=False, compare=False)
    """As from `History.report`. None until there are rows."""
    cannot_tell: bool = False
    """Whether that is the verdict, or the status of any segment in the latest complete period."""


def store_new(store: Store, models: Models, chunking: Chunking, rows: Any, labels: Any) -> Update:
    store.check_labels()
    new_rows = NewRows(store, models, chunking)
    new_labels = NewLabels(store, models[0].monitor)
    new_classes = store.setting("new_classes") or []
    found = new_rows.add(sources, new_classes) if (sources := _sources(rows)) else []
    if new_rows.rows:
        match_waiting_labels(store)
    found += new_labels.add(_sources(labels), new_classes)
    if new_labels.labels:
        match_waiting_labels(store)
    if new_classes and store.set(new_classes=new_classes):
        found.append(NEW_CLASSES(classes=quoted(new_classes)))
    store.add_faults(found)
    if new_rows.rows or new_labels.labels:
        store.set(labels_checksum=store.labels_checksum())
    if (
        new_rows.newest
    ):  # Kept until its alerts are told, so that a rerun after a kill judges their age alike.
        store.set(untold_rows_until=new_rows.newest.isoformat())
    return Update(new_rows.rows, new_rows.labels + new_labels.labels, [], [], [])


def revise_models(store: Store, models: Models, chunking: Chunking, name: str) -> tuple[Tables, list[str]]:
    """Also return the periods that changed in any model."""
    mark_stale_by_time(store, chunking)
    for model in models:
        revise(model.store, model.reference)
    tables = [(model, own_table(store, model, name)) for model in models if model.store.chunks()]
    periods = {period for model, table in tables for period in record_revisions(model.store, *table)}
    return tables, sorted(periods)


def with_news(update: Update, store: Store, models: Models, tables: Tables, name: str) -> Update:
    """It gains the estimates, and the alerts and faults that now count as told."""
    untold = store.setting("untold_rows_until")
    estimates, chunks = tables[0][1] if len(models) == 1 else timeline(store, models, name)
    new_alerts, announced = _pop_alerts(store, models, tables, untold and pd.Timestamp(untold))
    latest = (chunks[chunk.number] for chunk in store.latest_chunks() if untold)
    unscored = [one for chunk in latest for one in chunk.notices if one.code == UNSCORED_ROWS.code]
    faults = [*store.pop_unnotified_faults(), *unscored[:1]]
    store.set(untold_rows_until=None)
    cannot_tell = estimates.summary.health(estimates).cannot_tell_now
    places = [place for place, (number, one) in enumerate(chunks.items()) if (one.model, number) in announced]
    estimates.summary = replace(_with_faults(estimates.summary, faults), new_alerts=frozenset(places))
    return replace(update, new_alerts=new_alerts, faults=faults, estimates=estimates, cannot_tell=cannot_tell)


def _pop_alerts(
    store: Store, models: Models, tables: Tables, newest: pd.Timestamp | None
) -> tuple[list[Notice], set[tuple[str | None, int]]]:
    """Of every model but those that were replaced; and each announced chunk's model and stored number."""
    notices = []
    announced = set()
    now = store.latest_chunks()[0].period
    for model, (estimates, chunks) in tables:
        name = model.name if len(models) > 1 else None
        health = estimates.summary.health(estimates)
        own, places = pop_unnotified(model.store.results(), health, chunks, newest, name)
        if not models.is_retired(model, now):
            notices += own
            announced |= {(name, number) for place, number in enumerate(chunks) if place in places}
    return notices, announced


def _with_faults(summary: Summary, faults: list[Notice]) -> Summary:
    """An update's own faults replace the standing ones of their kind, but for gaps, which the table shows whole."""
    new = [fault for fault in faults if fault.code != MISSING_PERIODS.code]
    standing = [fault for fault in summary.faults if fault.code not in {one.code for one in new}]
    return replace(summary, faults=[*new, *standing])


def _sources(given: Any) -> list[Any]:
    """An empty folder is a quiet day, not a mistake."""
    sources = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [source for source in sources if not _is_empty_folder(source)]


def _is_empty_folder(source: Any) -> bool:
    is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 - a query may be long
    return is_folder and not files_of(source)
