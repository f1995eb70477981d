"""Gather a sweep's cached pieces into the tables of a stored run."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pape.experiments.datasets.dataset import DatasetInfo
from pape.experiments.label_policies import setting_name
from pape.experiments.reporting import Run
from pape.experiments.stages.data import CachedDataset
from pape.experiments.stages.estimates import COLUMNS
from pape.experiments.stages.method_spec import MethodSpec
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.running import Failure, Outcome
from pape.experiments.sweep.scenario import Scenario, diagnostics_of
from pape.tracking.replay import LabelPolicy

_NAMES = ["dataset", "model"]
_SCHEMA = pa.schema({name: pa.from_numpy_dtype(kind) for name, kind in COLUMNS.items()})


class _Collection:
    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        self._plan = plan
        self._outcome = outcome
        self.frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.records: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.skipped: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        """Where, for each method and reason."""

    def add_dataset(self, info: DatasetInfo) -> None:
        data = self._outcome.prepared.get(info.name)
        scored = []
        scenarios = {scenario.model: scenario for scenario in self._outcome.scenarios.get(info.name, [])}
        for model in self._plan.models(info):
            scenario = scenarios.get(model)
            status, reason = self._status(info, scenario)
            scored += [scenario] if scenario and status == "scored" else []
            self.records["scenarios"].append(
                {"dataset": info.name, "model": model, "status": status, "reason": reason}
                | {name: getattr(info, name) for name in ("task", "state", "problem", "tuned")}
                | {"unit": info.unit or info.name}
                | {"reference_rows": data.size.reference_rows if data else np.nan}
            )
        if data and scored:
            chunks = self._chunks(data)
            self.frames["chunks"].append(chunks.drop(columns="warned").assign(dataset=info.name))
            for scenario in scored:
                self._add_scenario(scenario, chunks[["chunk", "warned"]])

    def _status(self, info: DatasetInfo, scenario: Scenario | None) -> tuple[str, str]:
        if scenario and ((reason := scenario.reason_to_drop()) or scenario.is_realized()):
            return "dropped" if reason else "scored", reason
        place = info.name, scenario.model if scenario else ""
        return "failed", next((f.error for f in self._outcome.failures if f[:2] == place), "")

    def _chunks(self, data: CachedDataset) -> pd.DataFrame:
        if self._plan.settings.diagnostics and (entry := diagnostics_of(self._plan, data)).exists():
            return data.chunk_table().merge(entry.read(), on="chunk")
        return data.chunk_table().assign(shift=np.nan, warned=False)

    def _add_scenario(self, scenario: Scenario, warnings: pd.DataFrame) -> None:
        """A row for every case, so that a chunk that a method missed shows as NaN."""
        realized = scenario.realized.read().assign(dataset=scenario.names[0], model=scenario.model)
        scored = realized.pop("scored")
        self.frames["timeline"].append(realized.loc[~scored, [*_NAMES, "chunk", "metric", "realized"]])
        wanted: list[dict[str, Any]] = []
        answers: list[pa.Table] = []
        for method in self._plan.methods:
            if reason := scenario.reason_to_skip(method):
                self.skipped[method.key, reason][scenario.data.problem.name] = None
                continue
            if method.key in self._outcome.refused:
                self.skipped[method.key, "It keeps state without saying so."]["every dataset"] = None
                continue
            for policy in scenario.policies(method):
                if (table := self._answers(scenario, method, policy)) is not None:
                    trial = {"trial": len(answers), "method": method.key, **asdict(policy)}
                    trial["sees_features"] = (
                        method.traits.declares_needs and method.needs.features and method.gets_features
                    )
                    wanted += [trial | {"metric": name} for name in scenario.metric_names(method)]
                    answers.append(table.append_column("trial", [np.full(len(table), len(answers))]))
        if wanted:
            cases = realized[scored].merge(warnings).merge(pd.DataFrame(wanted))
            cases = cases.sort_values("trial", kind="stable")
            table = cases.merge(pa.concat_tables(answers).to_pandas(), how="left", indicator="given")
            table["warned"] &= table.pop("sees_features")
            table["cannot_tell"] = table["cannot_tell"].eq(True)
            table["given"] = table["given"] == "both"
            self.frames["estimates"].append(table.assign(problem=scenario.data.problem.name))

    def _answers(self, scenario: Scenario, method: MethodSpec, policy: LabelPolicy) -> pa.Table | None:
        """None if the method has nothing to say without labels of the chunk itself. Also record the cost."""
        batches = list(scenario.batches(method, policy))
        cached = {batch: batch.entry.open() for batch in batches if batch.entry.exists()}
        uncached = [self._outcome.uncached[b.entry] for b in batches if b.entry in self._outcome.uncached]
        pieces = [table for table, _ in cached.values()] + [pa.Table.from_pandas(table) for table in uncached]
        pieces = [piece.select(_SCHEMA.names).cast(_SCHEMA) for piece in pieces if len(piece)]
        table = pa.concat_tables([_SCHEMA.empty_table(), *pieces])
        is_silent = len(cached) == len(batches) and np.isnan(table["estimate"].to_numpy()).all()
        if is_silent and method.needs.labels and not policy.budget:
            self.skipped[method.key, "It needs some labels of each chunk."][setting_name(policy)] = None
            return None
        if notes := [notes for _, notes in cached.values()]:
            costs = asdict(policy) | dict(zip(_NAMES, scenario.names, strict=True), method=method.key)
            costs["chunks"] = sum(len(batch.positions) for batch in cached)
            costs["fit_seconds"] = notes[0]["fit_seconds"]
            costs["estimate_seconds"] = sum(note["seconds"] for note in notes)
            self.records["costs"].append(costs)
        return table


def collect(plan: Plan, outcome: Outcome, manifest: dict[str, Any]) -> Run:
    found = _Collection(plan, outcome)
    for design in plan.designs:
        found.add_dataset(design.info)
    estimates, chunks, timeline = (
        pd.concat(found.frames[name] or [pd.DataFrame()], ignore_index=True)
        for name in ("estimates", "chunks", "timeline")
    )
    skipped = [
        {"method": method, "where": ", ".join(places), "reason": reason}
        for (method, reason), places in found.skipped.items()
    ]
    return Run(
        estimates=_without_metrics_not_offered(estimates),
        chunks=chunks,
        timeline=timeline,
        scenarios=pd.DataFrame(found.records["scenarios"]),
        costs=pd.DataFrame(found.records["costs"]),
        failures=pd.DataFrame(sorted(outcome.failures), columns=Failure._fields).drop(columns="traceback"),
        manifest=manifest | {"skipped": skipped},
    )


def _without_metrics_not_offered(estimates: pd.DataFrame) -> pd.DataFrame:
    """For a problem, a method offers the metrics that it returned at least once; or all, if it returned none."""
    if estimates.empty:
        return estimates
    offered = estimates.groupby(["method", "problem", "metric"])["given"].transform("any")
    ever_answered = estimates.groupby(["method", "problem"])["given"].transform("any")
    first = [*_NAMES, "method", *COLUMNS]
    others = estimates.columns.drop([*first, "given", "problem", "trial"])
    return estimates.loc[offered | ~ever_answered, [*first[:-1], *others, first[-1]]]
