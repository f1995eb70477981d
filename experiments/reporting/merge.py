"""Join stored runs that were scored on the same data under the same protocol."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import CASE, CHUNK, SCENARIO

_JOB = [*SCENARIO, "method"]
_NAMED_AT_MOST = 5


def merge_runs(runs: dict[str, Run]) -> Run:
    """Merge runs, keyed by their names in messages. Raise InputError if they are not comparable."""
    for (name, run), (other_name, other) in itertools.combinations(runs.items(), 2):
        if conflict := _conflict(run, other):
            raise InputError(f"{name} and {other_name} cannot be compared: {conflict}")

    def stacked(table: str) -> pd.DataFrame:
        parts = [getattr(run, table).assign(source=source) for source, run in enumerate(runs.values())]
        return pd.concat(parts, ignore_index=True)

    # Where several runs hold a method on a scenario, the one with the most answers speaks for it.
    estimates, failures = stacked("estimates"), stacked("failures")
    answers = estimates.groupby([*_JOB, "source"], as_index=False)["estimate"].count()
    chosen = answers.sort_values("estimate", ascending=False, kind="stable").drop_duplicates(_JOB)
    chosen = chosen[[*_JOB, "source"]]
    _require_the_same_scenarios(chosen, failures)

    scenarios = stacked("scenarios").sort_values(
        "status", key=lambda status: status == "failed", kind="stable"
    )
    scenarios = scenarios.drop_duplicates(SCENARIO).sort_index()
    tables = {
        "estimates": estimates.merge(chosen),
        "costs": stacked("costs").merge(chosen),
        "chunks": stacked("chunks").groupby(CHUNK, as_index=False).first(),
        "timeline": stacked("timeline").drop_duplicates(CASE),
        "scenarios": scenarios,
        "failures": _unresolved(failures, chosen, scenarios),
    }
    return Run(
        **{name: table.drop(columns="source") for name, table in tables.items()},
        manifest=_merge_manifests([run.manifest for run in runs.values()]),
    )


def _conflict(run: Run, other: Run) -> str | None:
    for key, complaint in [("protocol", "their protocols differ in"), ("data", "their data differ in")]:
        ours, theirs = run.manifest[key], other.manifest[key]
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            details = [
                f"{name} ({ours.get(name, 'absent')} against {theirs.get(name, 'absent')})"
                for name in differing
            ]
            return f"{complaint} {_some(details)}."

    ours, theirs = run.manifest["methods"], other.manifest["methods"]
    if changed := [
        key
        for key in ours
        if key in theirs and ours[key].get("fingerprint") != theirs[key].get("fingerprint")
    ]:
        return f"the code or settings of {_some(changed)} differ between them. Give each version its own key."

    truth = ["realized", "se", "reference"]
    first, second = (part.estimates.drop_duplicates(CASE).set_index(CASE)[truth] for part in (run, other))
    first, second = first.align(second, join="inner", axis=0)
    if not np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True):
        return "their realized values or standard errors differ, so their monitored models are not the same."
    return None


def _require_the_same_scenarios(jobs: pd.DataFrame, failures: pd.DataFrame) -> None:
    """A method that failed on a scenario is charged for it. One that was never run there cannot be."""
    wanted = jobs[SCENARIO].drop_duplicates().merge(jobs[["method"]].drop_duplicates(), "cross")
    tried = pd.concat([jobs[_JOB], failures[_JOB]])
    gaps = wanted[~_among(wanted, tried, _JOB)]
    if len(gaps):
        details = [f"{job.method} on {job.dataset} with {job.model}" for job in gaps.itertuples()]
        raise InputError(
            f"The methods cover different scenarios, so they cannot be ranked. No run holds {_some(details)}."
        )


def _unresolved(failures: pd.DataFrame, chosen: pd.DataFrame, scenarios: pd.DataFrame) -> pd.DataFrame:
    """Drop the failures that another run made good."""
    superseded = _among(failures, chosen, _JOB) & ~_among(failures, chosen, [*_JOB, "source"])
    failed = scenarios[scenarios["status"] == "failed"]
    still_failed = np.where(
        failures["model"] == "", _among(failures, failed, ["dataset"]), _among(failures, failed, SCENARIO)
    )
    stands = np.where(failures["method"] == "", still_failed, ~superseded)
    return failures[stands].drop_duplicates([*_JOB, "stage", "error"])


def _merge_manifests(manifests: list[dict[str, Any]]) -> dict[str, Any]:
    def distinct(key: str) -> list[Any]:
        return list(dict.fromkeys(manifest[key] for manifest in manifests if manifest.get(key)))

    versions: dict[str, dict[str, None]] = {}
    for manifest in manifests:
        for package, version in manifest.get("packages", {}).items():
            versions.setdefault(package, {})[str(version)] = None
    return manifests[0] | {
        "experiment": " + ".join(distinct("experiment")),
        "command": "\n".join(distinct("command")),
        "config": {"merged": [manifest.get("config", {}) for manifest in manifests]},
        "packages": {package: ", ".join(found) for package, found in versions.items()},
        "methods": {key: entry for manifest in manifests for key, entry in manifest["methods"].items()},
        "figures": list(
            dict.fromkeys(name for manifest in manifests for name in manifest.get("figures", []))
        ),
    }


def _among(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(others[keys]))


def _some(items: list[str]) -> str:
    rest = len(items) - _NAMED_AT_MOST
    return ", ".join(items[:_NAMED_AT_MOST]) + (f" and {rest:,} more" if rest > 0 else "")
