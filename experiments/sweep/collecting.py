"""Gather a sweep's cached pieces into the tables of a stored run."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments.datasets.dataset import Identity
from pape.experiments.reporting import Run
from pape.experiments.stages.estimating import COLUMNS
from pape.experiments.stages.preparing import Prepared
from pape.experiments.sweep.entrants import Method
from pape.experiments.sweep.plan import Plan, Scenario
from pape.experiments.sweep.running import Failure, Outcome

_ESTIMATE_COLUMNS = ["dataset", "model", "method", *COLUMNS, "realized", "se", "reference", "warned"]


def collect(plan: Plan, outcome: Outcome, manifest: dict[str, Any]) -> Run:
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    scenarios, costs = [], []
    for identity in (design.identity for design in plan.designs):
        data = outcome.prepared.get(identity.name)
        statuses = {model: _status(plan, outcome, identity, model) for model in plan.models(identity)}
        scenarios += [
            (
                identity.name,
                model,
                identity.task,
                identity.state,
                *status,
                data.n_reference if data else np.nan,
            )
            for model, status in statuses.items()
        ]
        scored = [model for model, (status, _) in statuses.items() if status == "scored"]
        if not data or not scored:
            continue
        chunks = _chunks(plan, data)
        tables["chunks"].append(chunks.drop(columns="warned").assign(dataset=identity.name))
        for scenario in (Scenario(plan, data, model) for model in scored):
            realized = scenario.realized.read().assign(dataset=identity.name, model=scenario.model)
            tables["timeline"].append(
                realized[~realized["scored"]].drop(columns=["se", "reference", "scored"])
            )
            cases = realized[realized["scored"]].merge(chunks[["chunk", "warned"]], on="chunk")
            for method in plan.methods:
                estimates, cost = _estimates(scenario, method, cases, outcome)
                tables["estimates"].append(estimates)
                costs += cost
    joined = {
        name: pd.concat(tables[name], ignore_index=True) if tables[name] else pd.DataFrame()
        for name in ("estimates", "chunks", "timeline")
    }
    return Run(
        estimates=_without_metrics_not_offered(joined["estimates"]),
        chunks=joined["chunks"],
        timeline=joined["timeline"],
        scenarios=pd.DataFrame(
            scenarios, columns=["dataset", "model", "task", "state", "status", "reason", "reference_rows"]
        ),
        costs=pd.DataFrame(
            costs, columns=["dataset", "model", "method", "chunks", "fit_seconds", "estimate_seconds"]
        ),
        failures=pd.DataFrame(sorted(outcome.failures), columns=Failure._fields).drop(columns="traceback"),
        manifest=manifest,
    )


def _status(plan: Plan, outcome: Outcome, identity: Identity, model: str) -> tuple[str, str]:
    if data := outcome.prepared.get(identity.name):
        if reason := plan.reason_to_drop(data):
            return "dropped", reason
        if (realized := Scenario(plan, data, model).realized).exists():
            reason = realized.notes()["dropped"]
            return "dropped" if reason else "scored", reason
    own = (f for f in outcome.failures if (f.dataset, f.model) == (identity.name, model if data else ""))
    return "failed", next((failure.error for failure in own), "")


def _chunks(plan: Plan, data: Prepared) -> pd.DataFrame:
    if plan.settings.diagnostics and plan.diagnostics(data).exists():
        return data.chunk_table().merge(plan.diagnostics(data).read(), on="chunk")
    return data.chunk_table().assign(shift=np.nan, warned=False)


def _estimates(
    scenario: Scenario, method: Method, cases: pd.DataFrame, outcome: Outcome
) -> tuple[pd.DataFrame, list[tuple[Any, ...]]]:
    """A row for every case, so that a chunk that the method missed shows as NaN. Also its cost, if known."""
    cached = [block for block in scenario.blocks(method) if block.entry.exists()]
    pieces = [*(block.entry.read() for block in cached), *outcome.uncached[*scenario.names, method.key]]
    pieces = [piece for piece in pieces if len(piece)] or [pd.DataFrame(columns=COLUMNS)]
    given = pd.concat(pieces).drop_duplicates(["chunk", "metric"]).astype({"chunk": int, "metric": str})
    table = cases[cases["metric"].isin(method.metrics)].merge(given, how="left", indicator=True)
    table = table.assign(
        method=method.key, warned=table["warned"] & method.uses_features, given=table["_merge"] == "both"
    )
    notes = [block.entry.notes() for block in cached]
    n_chunks = sum(len(block.positions) for block in cached)
    cost = [
        (*scenario.names, method.key, n_chunks, note["fit_seconds"], sum(n["seconds"] for n in notes))
        for note in notes[:1]
    ]
    return table[[*_ESTIMATE_COLUMNS, "given"]], cost


def _without_metrics_not_offered(estimates: pd.DataFrame) -> pd.DataFrame:
    """A method offers the metrics that it returned at least once; or all, if it never returned any."""
    if estimates.empty:
        return estimates
    offered = estimates.groupby(["method", "metric"])["given"].transform("any")
    ever_answered = estimates.groupby("method")["given"].transform("any")
    return estimates.loc[offered | ~ever_answered, _ESTIMATE_COLUMNS]
