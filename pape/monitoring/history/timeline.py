"""The stored results as tables: one model's own, and the timeline of whichever model served."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import pandas as pd

from pape.base.notices import Notice, NoticeKind
from pape.monitoring.checks import UNSCORED_ROWS
from pape.monitoring.chunk_result import ChunkResult
from pape.monitoring.estimates import Estimates
from pape.monitoring.history.clock import clock_notices
from pape.monitoring.history.comparing import StoredComparison, champion_of, latest, shared_chunks
from pape.monitoring.history.models import Model, Models
from pape.monitoring.history.new_labels import standing_faults
from pape.monitoring.history.store import Store
from pape.monitoring.tabulation import tabulate

_PROMOTED = NoticeKind("model_promoted", "{model!r} replaces {replaced!r} from {date}.", "note")


class Tabulated(NamedTuple):
    estimates: Estimates
    chunks: dict[int, ChunkResult]
    """In the table's order, by their stored numbers."""


def own_table(store: Store, model: Model, name: str) -> Tabulated:
    results = model.store.results()
    return _tabulated(store, model, results.read(), results.chunks_ever_alerted(), name)


def timeline(store: Store, models: Models, name: str) -> Tabulated:
    """Where the serving model has no scores, another's stand in, and cannot show that all is well."""
    results = {model.name: model.store.results().read() for model in models}
    alerted = {model.name: model.store.results().chunks_ever_alerted() for model in models}
    shown = {}
    chunks = store.chunks()
    for chunk, stop in zip(chunks, accumulate(chunk.size for chunk in chunks), strict=True):
        serving = models.serving(chunk.period).name
        model = next(one for one in [serving, *results] if chunk.number in results[one])
        result = replace(results[model][chunk.number], model=model, start=stop - chunk.size, stop=stop)
        if model != serving or result.rows < chunk.size:
            lacking = chunk.size - result.rows * (model == serving)
            notices = [*result.notices, UNSCORED_ROWS(model=serving, count=lacking)]
            result = replace(result, notices=notices, stands_in=model != serving)
        shown[chunk.number] = result
    in_order = {
        chunk.number: shown[chunk.number] for chunk in sorted(chunks, key=lambda chunk: chunk.segment)
    }
    once = {number for number, result in shown.items() if number in alerted[str(result.model)]}
    table = _tabulated(store, models.serving(chunks[-1].period), in_order, once, name)
    table.estimates.summary = replace(table.estimates.summary, models=_of_models(models))
    return table


def _tabulated(
    store: Store, model: Model, results: dict[int, ChunkResult], alerted: set[int], name: str
) -> Tabulated:
    estimates = tabulate(
        model.reference,
        list(results.values()),
        production=name,
        period=store.setting("period"),
        faults=[*standing_faults(store), *clock_notices(store)],
    )
    withdrawn = {place for place, number in enumerate(results) if number in alerted}
    withdrawn -= set(estimates["chunk"][estimates["status"] == "alert"])
    estimates.summary = replace(estimates.summary, withdrawn_alerts=frozenset(withdrawn))
    return Tabulated(estimates, results)


def _of_models(models: Models) -> list[Notice]:
    notices = [
        _PROMOTED(model=model.name, replaced=models.serving(since - 1).name, date=_date(since))
        for since, model in models.promotions
    ]
    for challenger in models[1:]:
        champion = champion_of(models, challenger)
        if chunks := latest(shared_chunks(champion, challenger)):
            notices += StoredComparison(champion, challenger, chunks).notices()
    return notices


def _date(period: int) -> str:
    return pd.Timestamp(period, unit="us").isoformat(" ", "minutes").removesuffix(" 00:00")
