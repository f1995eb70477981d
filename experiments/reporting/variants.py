"""Give a key of its own to each version of a method that several runs hold under one key."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import CASE, POLICY


@dataclass(frozen=True, eq=False)
class _Version:
    name: str  # of its run
    run: Run
    key: str

    @property
    def entry(self) -> dict[str, Any]:
        return self.run.manifest["methods"][self.key]

    @property
    def settings(self) -> dict[str, Any]:
        return _flat(self.entry.get("settings", {}))


def tell_apart(runs: dict[str, Run]) -> tuple[dict[str, Run], list[str]]:
    """The runs with keys such as `Mine[power=2]`, and what a reader should know about that."""
    families: dict[str, list[list[_Version]]] = {}
    for version in (
        _Version(name, run, key) for name, run in runs.items() for key in run.manifest["methods"]
    ):
        variants = families.setdefault(version.run.family(version.key), [])
        if same := next((group for group in variants if all(_same(version, other) for other in group)), None):
            same.append(version)
        else:
            variants.append([version])

    renamed: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {name: {} for name in runs}
    unconfirmed = []
    for family, variants in families.items():
        for group, mark in zip(variants, _marks([group[0] for group in variants]), strict=True):
            first = group[0]
            label = first.entry.get("family_label", first.entry.get("label")) or family
            entry = first.entry | {"label": f"{label} ({mark})", "family_label": label, "variant_of": family}
            for version in group:
                renamed[version.name][version.key] = (
                    (f"{family}[{mark}]", entry) if mark else (first.key, first.entry)
                )
            others = [
                version
                for version in group
                if version.entry.get("fingerprint") != first.entry.get("fingerprint")
            ]
            if others and not any(_agree(first, other) for other in others):
                unconfirmed.append(label)
    notes = (
        [f"Pooled over runs whose code differed: {', '.join(dict.fromkeys(unconfirmed))}."]
        if unconfirmed
        else []
    )
    return {name: _with_keys(run, renamed[name]) for name, run in runs.items()}, notes


def _same(one: _Version, other: _Version) -> bool:
    if one.settings == other.settings:
        return (
            one.entry.get("fingerprint") == other.entry.get("fingerprint") or _agree(one, other) is not False
        )
    # A later release may spell the same settings otherwise.
    return one.run.is_migrated != other.run.is_migrated and bool(_agree(one, other))


def _agree(one: _Version, other: _Version) -> bool | None:
    """Do they give the same estimates and intervals? None if they have answered no case in common."""
    answers = ["estimate", "lower", "upper"]
    ours, theirs = (
        version.run.estimates[version.run.estimates["method"] == version.key].dropna(subset="estimate")
        for version in (one, other)
    )
    both = ours.merge(theirs, on=[*CASE, *POLICY])
    first, second = (both[[f"{column}_{side}" for column in answers]] for side in "xy")
    return np.allclose(first, second, rtol=1e-6, atol=1e-9, equal_nan=True) if len(both) else None


def _marks(variants: list[_Version]) -> list[str]:
    """What sets each apart: its settings, and where those are equal, the run that it came from."""
    if len(variants) == 1:
        return [""]
    names = dict.fromkeys(name for variant in variants for name in variant.settings)
    varied = [
        name for name in names if len({repr(variant.settings.get(name, ...)) for variant in variants}) > 1
    ]
    marks = [", ".join(f"{name}={v.settings.get(name, 'default')}" for name in varied) for v in variants]
    marks = [
        ", ".join(filter(None, [mark, f"from {variant.name}"])) if marks.count(mark) > 1 else mark
        for mark, variant in zip(marks, variants, strict=True)
    ]
    return [f"{mark} {place + 1}" if marks.count(mark) > 1 else mark for place, mark in enumerate(marks)]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def _with_keys(run: Run, renamed: dict[str, tuple[str, dict[str, Any]]]) -> Run:
    keys = {old: new for old, (new, _) in renamed.items()}
    tables = {
        name: getattr(run, name).replace({"method": keys}) for name in ("estimates", "costs", "failures")
    }
    return replace(run, **tables, manifest=run.manifest | {"methods": dict(renamed.values())})
