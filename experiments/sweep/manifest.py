"""What a stored run says about how it was made."""

import platform
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

from pape.experiments.datasets.census.people import name_states
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.running import Outcome

_PACKAGES = {"pape", "numpy", "scipy", "pandas", "numba", "hydra-core", "folktables"}
_PACKAGES |= {"scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "torch"}


def _data_note(plan: Plan) -> str:
    states_by_note: dict[str, dict[str, None]] = defaultdict(dict)
    for identity in (design.identity for design in plan.designs):
        states_by_note[identity.note][identity.state] = None
    notes = [note.replace("{states}", name_states(list(states))) for note, states in states_by_note.items()]
    if plan.settings.census.mirror:
        notes.append("Downloads came from a mirror, not from the Census Bureau")
    return ". ".join(notes) + "."


def build_manifest(plan: Plan, outcome: Outcome, command: str) -> dict[str, Any]:
    settings = plan.settings
    used = {key.rpartition(".")[2] for key in settings.methods}
    return {
        "experiment": settings.name,
        "command": command,
        "config": asdict(settings) | {"method": {k: v for k, v in settings.method.items() if k in used}},
        "packages": {"python": platform.python_version()}
        | dict(sorted((name, d.version) for d in distributions() if (name := d.name) in _PACKAGES)),
        "data": {name: data.whole_fingerprint for name, data in outcome.prepared.items()},
        "data_note": _data_note(plan),
        "protocol": {
            "seed": settings.seed,
            "metrics": sorted(plan.metrics),
            "confidence": settings.confidence,
            "chunks": asdict(settings.chunks),
            "model": settings.model,
        },
        "methods": {
            m.key: {"label": m.label, "origin": m.origin, "fingerprint": m.fingerprint} for m in plan.methods
        },
        "figures": settings.figures,
        "published_table": settings.published_table,
        "baseline": "pape",
    }
