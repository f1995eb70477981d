"""The monitored models that a run's settings ask for, whether they are ours or the user's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pape.errors import MissingDependencyError
from pape.experiments.datasets.dataset import Identity
from pape.experiments.fingerprints import digest, of_settings
from pape.experiments.models.catalog import KINDS, OWN, Kind, default_models
from pape.experiments.settings import Settings, chosen
from pape.experiments.targets import TARGET, resolve, short_name


@dataclass(frozen=True)
class Trainable:
    kind: Kind
    settings: dict[str, Any]

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.kind.family, of_settings(self.settings, "the model", self.kind.family))


def models_for(identity: Identity, settings: Settings) -> list[str]:
    return list(dict.fromkeys(settings.models or identity.ready_models or default_models(identity.problem)))


def resolve_models(identities: list[Identity], settings: Settings) -> dict[str, Trainable]:
    """Those that some dataset has no scores of."""
    trainable: dict[str, Trainable] = {}
    for identity in identities:
        for model in models_for(identity, settings):
            if model not in identity.ready_models and model not in trainable:
                trainable[model] = _resolve(model, identity, settings)
    return trainable


def _resolve(model: str, identity: Identity, run: Settings) -> Trainable:
    settings = ({TARGET: model} if "." in model else {}) | run.model.get(short_name(model), {})
    if TARGET in settings:
        resolve(settings[TARGET], "the model")
        return Trainable(OWN, {"encoding": settings.pop("encoding", "one_hot"), "estimator": settings})
    hint = " Or give your own as model.NAME._target_=my_module.MyModel."
    chosen("model", [model], [*identity.ready_models, *KINDS], hint)
    if run.models and (lacks := KINDS[model].lacks) and not (run.dry_run or run.download_only):
        others = ",".join(other for other in run.models if other != model)
        without = f"\nOr run the other models with 'models=[{others}]'." if others else ""
        raise MissingDependencyError(f"Cannot train {model}. {lacks}{without}")
    return Trainable(KINDS[model], settings)
