"""Pool stored runs: of other methods, other settings, other datasets or other seeds."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import CASE, CHUNK, COLUMNS, LIMITS, POLICY, SCENARIO
from pape.experiments.reporting.variants import separate_variants

_JOB = [*SCENARIO, "method"]
_JOB_NAME = "{method} on {dataset} with {model} (seed {seed})"
_TRUTH = ["realized", "se", "reference"]
_MAY_DIFFER = {"seed", "metrics", "model", "labels"}
"""Of the protocol. Whether the models are the same shows in the realized values."""
# mean gaps between two runs' truths, in standard errors
_EQUAL = 1e-6
_CLOSE = 0.5
_NAMED_AT_MOST = 5
_ASK = "Give --common to compare them on the scenarios that they share."


def merge_runs(runs: dict[str, Run], common: bool = False) -> Run:
    """Merge runs, keyed by their names in messages. Raise InputError if they are not comparable.

    With `common`, scenarios that differ between the runs, or that a run or a method lacks, are left out instead.
    """
    unlike = []
    largest_gap = 0.0
    for (name, run), (other_name, other) in itertools.combinations(runs.items(), 2):
        gaps = _gaps_between_truths(run, other)
        if conflict := _conflict(run, other, gaps, common):
            raise InputError(f"{name} and {other_name} cannot be compared: {conflict}")
        apart = gaps["gap"] > np.where(gaps["same_data"], _CLOSE, _EQUAL)
        unlike.append(gaps.loc[apart, SCENARIO])
        largest_gap = max([largest_gap, *gaps.loc[~apart, "gap"]])

    runs, notes = separate_variants(runs)
    unlike += [_unshared(list(runs.values()))] if common else []
    never_run = _never_run(list(runs.values()))
    if len(never_run) and not common:
        jobs = dict.fromkeys(map(_JOB_NAME.format_map, never_run.to_dict("records")))
        raise InputError(f"The methods cover different scenarios. No run holds {_some(list(jobs))}. {_ASK}")
    if len(left_out := pd.concat([never_run[SCENARIO], *filter(len, unlike)]).drop_duplicates()):
        runs = {name: _without(run, left_out) for name, run in runs.items()}
        if all(run.estimates.empty for run in runs.values()):
            raise InputError(
                "These runs have no scenario in common: the same dataset, model and seed, with the same rows."
            )
        notes.append(f"Only the scenarios that the runs share, which leaves out {len(left_out):,}.")
    if largest_gap > _EQUAL:
        notes.append(
            f"The runs' realized values differ, by up to {largest_gap:.2g} standard errors on average in a scenario. "
            "Each estimate is held against those of its own run."
        )
    return Run(**_merge_tables(list(runs.values())), manifest=_merge_manifests(list(runs.values()), notes))


def _gaps_between_truths(run: Run, other: Run) -> pd.DataFrame:
    """For each scenario that both hold: how far its truths lie apart, and whether its rows are known to be equal."""
    both = run.estimates.drop_duplicates(CASE).merge(other.estimates.drop_duplicates(CASE), on=CASE)
    ours, theirs = (both[[f"{column}_{side}" for column in _TRUTH]].to_numpy() for side in "xy")
    scale = both["se_x"].where(both["se_x"] > 0, 1).to_numpy()[:, None]
    gaps = np.where(np.isnan(ours) == np.isnan(theirs), np.nan_to_num(np.abs(ours - theirs) / scale), 1)
    scenarios = both[SCENARIO].assign(gap=gaps.max(axis=1)).groupby(SCENARIO, as_index=False)["gap"].mean()
    # Releases may fingerprint the same rows differently, so between them the truths decide alone.
    same = [
        run.is_migrated != other.is_migrated or _fingerprint(run, *key) == _fingerprint(other, *key)
        for key in zip(scenarios["dataset"], scenarios["seed"], strict=True)
    ]
    return scenarios.assign(same_data=np.array(same, bool))


def _fingerprint(run: Run, dataset: str, seed: int) -> str | None:
    return run.manifest["data"].get(f"{dataset}, seed {seed}") or run.manifest["data"].get(dataset)


def _conflict(run: Run, other: Run, gaps: pd.DataFrame, common: bool) -> str | None:
    if differing := _differences(run.manifest["protocol"], other.manifest["protocol"]):
        return f"their protocols differ in {_some(differing)}."
    if common:
        return None
    if len(datasets := gaps.loc[~gaps["same_data"], "dataset"].unique()):
        return f"their data differ in {_some(list(datasets))}. Give different data different names. {_ASK}"
    if len(apart := gaps[gaps["gap"] > _EQUAL]):
        where = _some([f"{row.dataset} with {row.model}" for row in apart.itertuples()])
        return f"their realized values or standard errors differ on {where}, as they may on another processor. {_ASK}"
    return None


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Among the settings that both have, since a later release may have more."""
    found = []
    for name in (name for name in ours if name in theirs and name not in _MAY_DIFFER):
        if isinstance(ours[name], dict) and isinstance(theirs[name], dict):
            found += [f"{name}.{inner}" for inner in _differences(ours[name], theirs[name])]
        elif ours[name] != theirs[name]:
            found.append(f"{name} ({ours[name]} against {theirs[name]})")
    return found


def _unshared(runs: list[Run]) -> pd.DataFrame:
    """The scenarios that some run lacks. Runs of the same methods on other scenarios, such as shards, count as one."""
    wholes: list[tuple[set[str], set[tuple[Any, ...]]]] = []
    parts = [(set(run.manifest["methods"]), scored) for run in runs if (scored := _scored(run))]
    for methods, scenarios in parts:
        if whole := next(
            (own for same, own in wholes if same == methods and own.isdisjoint(scenarios)), None
        ):
            whole |= scenarios
        else:
            wholes.append((methods, set(scenarios)))
    compared = [scenarios for _, scenarios in (wholes if len(wholes) > 1 else parts)] or [set()]
    return pd.DataFrame(sorted(set.union(*compared) - set.intersection(*compared)), columns=SCENARIO)


def _scored(run: Run) -> set[tuple[Any, ...]]:
    return set(
        run.scenarios.loc[run.scenarios["status"] == "scored", SCENARIO].itertuples(index=False, name=None)
    )


def _never_run(runs: list[Run]) -> pd.DataFrame:
    """The jobs that no run tried, although the method was run on other scenarios of that problem.

    A method that failed on a scenario is charged for it, and one that was skipped says why. These can be neither.
    """
    entry = ["method", *POLICY]
    scored = [run.scenarios.loc[run.scenarios["status"] == "scored", [*SCENARIO, "problem"]] for run in runs]
    done = [
        run.estimates[[*SCENARIO, *entry]].drop_duplicates().merge(own)
        for run, own in zip(runs, scored, strict=True)
    ]
    entries = pd.concat(done)[["problem", *entry]].drop_duplicates()
    wanted = pd.concat(scored).drop_duplicates().merge(entries)
    tried = np.zeros(len(wanted), bool)
    for run, own, jobs in zip(runs, scored, done, strict=True):
        redundant = [key for key in run.manifest["methods"] if key not in set(jobs["method"])]
        tried |= _among(wanted, own, SCENARIO) & (
            _among(wanted, jobs, entry) | wanted["method"].isin(redundant)
        )
    return wanted[~tried]


def _without(run: Run, scenarios: pd.DataFrame) -> Run:
    tables = {name: getattr(run, name) for name in COLUMNS if name != "chunks"}
    kept = {name: table[~_among(table, scenarios, SCENARIO)] for name, table in tables.items()}
    return replace(run, **kept)


def _merge_tables(runs: list[Run]) -> dict[str, pd.DataFrame]:
    # What a run stored comes before what a migration had to assume.
    runs = sorted(runs, key=lambda run: run.is_migrated)

    def stacked(table: str) -> pd.DataFrame:
        parts = [getattr(run, table).assign(source=place) for place, run in enumerate(runs)]
        return pd.concat(parts, ignore_index=True)

    # Where several runs hold a method on a scenario, the one with the most answers speaks for it.
    estimates = stacked("estimates")
    job = [*_JOB, *POLICY]
    if any(run.is_migrated for run in runs):
        estimates[LIMITS] = estimates.groupby(CASE)[LIMITS].transform("first")
    answers = estimates.groupby([*job, "metric", "source"], as_index=False, dropna=False)["estimate"].count()
    chosen = answers.sort_values("estimate", ascending=False, kind="stable").drop_duplicates([*job, "metric"])
    chosen = chosen.drop(columns="estimate")

    scenarios = stacked("scenarios").sort_values("status", key=lambda s: s != "scored", kind="stable")
    scenarios = scenarios.drop_duplicates(SCENARIO).sort_index()
    tables = {
        "estimates": estimates.merge(chosen),
        "costs": stacked("costs").merge(chosen.drop(columns="metric").drop_duplicates(job)),
        "chunks": stacked("chunks").groupby(CHUNK, as_index=False).first(),
        "timeline": stacked("timeline").drop_duplicates(CASE),
        "scenarios": scenarios,
        "failures": _unresolved(stacked("failures"), chosen, scenarios),
    }
    return {name: table.drop(columns="source") for name, table in tables.items()}


def _unresolved(failures: pd.DataFrame, chosen: pd.DataFrame, scenarios: pd.DataFrame) -> pd.DataFrame:
    """Drop the failures that another run made good."""
    superseded = _among(failures, chosen, _JOB) & ~_among(failures, chosen, [*_JOB, "source"])
    failed = scenarios[scenarios["status"] == "failed"]
    still_failed = np.where(
        failures["model"] == "", _among(failures, failed, ["dataset"]), _among(failures, failed, SCENARIO)
    )
    stands = np.where(failures["method"] == "", still_failed, ~superseded)
    return failures[stands].drop_duplicates([*_JOB, "stage", "error"])


def _merge_manifests(runs: list[Run], notes: list[str]) -> dict[str, Any]:
    manifests = [run.manifest for run in runs]

    def distinct(key: str) -> list[Any]:
        return list(dict.fromkeys(manifest[key] for manifest in manifests if manifest.get(key)))

    def joined(key: str) -> list[Any]:
        items = [item for manifest in manifests for item in manifest.get(key, [])]
        return [item for place, item in enumerate(items) if item not in items[:place]]

    def united(key: str) -> dict[str, Any]:
        return {name: value for manifest in manifests for name, value in manifest.get(key, {}).items()}

    versions = {
        name: dict.fromkeys(str(m["packages"][name]) for m in manifests if name in m.get("packages", {}))
        for name in united("packages")
    }
    data = {
        f"{dataset}, seed {seed}": _fingerprint(run, dataset, seed)
        for run in runs
        for dataset, seed in zip(run.scenarios["dataset"], run.scenarios["seed"], strict=True)
    }
    commits = {manifest.get("commit") for manifest in manifests}
    commit = commits.pop() if len(commits) == 1 else None
    merged = manifests[0] | {
        "commit": commit,
        "uncommitted_changes": bool(distinct("uncommitted_changes")) if commit else None,
        "experiment": " + ".join(distinct("experiment")),
        "command": "\n".join(distinct("command")),
        "config": {"merged": [manifest.get("config", {}) for manifest in manifests]},
        "packages": {name: ", ".join(found) for name, found in versions.items()},
        "data": data,
        "data_note": " ".join(distinct("data_note")),
        "aggregation": "geometric" if "geometric" in distinct("aggregation") else "mean",
        "stand_in_limits": all(manifest.get("stand_in_limits") for manifest in manifests),
        "merge_notes": [*joined("merge_notes"), *notes],
        **{key: united(key) for key in ("methods", "metrics", "trainings")},
        **{key: joined(key) for key in ("figures", "skipped")},
    }
    if not all(run.is_migrated for run in runs):
        merged.pop("migrated_from", None)
    return merged


def _among(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> np.ndarray:
    found = rows[keys].merge(others[keys].drop_duplicates(), "left", indicator=True)
    return (found["_merge"] == "both").to_numpy()


def _some(items: list[str]) -> str:
    rest = len(items) - _NAMED_AT_MOST
    return ", ".join(items[:_NAMED_AT_MOST]) + (f" and {rest:,} more" if rest > 0 else "")
