"""Where each result of a run lives in the cache. A key covers all that changes the result, and no more."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pape.errors import InputError, MissingDependencyError
from pape.experiments.cache import Cache, Entry
from pape.experiments.datasets.catalog import list_designs
from pape.experiments.datasets.dataset import Identity
from pape.experiments.fingerprints import digest, of_code, seed_for
from pape.experiments.models.ft_transformer import require_torch
from pape.experiments.models.monitored import MODELS
from pape.experiments.settings import Settings, chosen
from pape.experiments.stages import diagnosing, estimating, predicting, realizing, weighting
from pape.experiments.stages.estimating import BlockOfEstimates
from pape.experiments.stages.preparing import Block, Prepared
from pape.experiments.sweep.entrants import Method, modules_in, resolve_methods
from pape.metrics.definitions import resolve_metrics

_WITHOUT_TORCH = [model for model in MODELS if model != "ft_transformer"]


class Plan:
    """Making one checks all the settings, before any work starts."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cache = Cache(Path(settings.cache_dir).expanduser().resolve())
        self.metrics = [metric.name for metric in resolve_metrics(settings.metrics)]
        self.methods = resolve_methods(settings)
        if not self.methods:
            raise InputError(f"None of the methods can estimate {self.metrics}.")
        self.designs = list_designs(settings)
        chosen("name in model.NAME.SETTING,", settings.model, MODELS)
        identities = [design.identity for design in self.designs]
        trained = {model for i in identities for model in self.models(i) if model not in i.ready_models}
        if "ft_transformer" in trained:
            _require_torch()
        self._code = {
            m.__name__: of_code(m.__name__)
            for m in (predicting, realizing, weighting, diagnosing, estimating)
        }

    def models(self, identity: Identity) -> list[str]:
        models = self.settings.models or identity.ready_models or _WITHOUT_TORCH
        return chosen("model", models, dict.fromkeys([*identity.ready_models, *MODELS]))

    def scenarios(self, data: Prepared) -> list["Scenario"]:
        return [Scenario(self, data, model) for model in self.models(data.identity)]

    def reason_to_drop(self, data: Prepared) -> str:
        chunks = self.settings.chunks
        n_chunks = data.n_reference // max(chunks.sizes)
        if n_chunks < chunks.min_reference:
            return (
                f"The reference has {data.n_reference:,} rows, under the {chunks.min_reference} whole chunks "
                f"of {max(chunks.sizes):,} that chunks.min_reference and chunks.sizes require."
            )
        return "" if data.blocks else "Production holds no whole chunk of chunks.sizes."

    def entry(self, stage: str, module: Any, *parts: Any) -> Entry:
        return self.cache.entry(stage, digest(self._code[module.__name__], *parts))

    def weights(self, data: Prepared, ratio: Any, block: Block) -> Entry:
        code = of_code(*modules) if (modules := modules_in(ratio)) else ""
        return self.entry(
            "weights", weighting, data.fingerprint, block.fingerprint, block.positions.start, ratio, code
        )

    def diagnostics(self, data: Prepared) -> Entry:
        return self.entry("diagnostics", diagnosing, data.whole_fingerprint)


def _require_torch() -> None:
    try:
        require_torch()
    except MissingDependencyError as error:
        raise MissingDependencyError(
            f"{error}\nOr run the other four models with 'models=[{','.join(_WITHOUT_TORCH)}]'."
        ) from error


@dataclass(frozen=True)
class Scenario:
    """One monitored model on one dataset."""

    plan: Plan
    data: Prepared
    model: str

    @property
    def names(self) -> tuple[str, str]:
        return self.data.identity.name, self.model

    @cached_property
    def seed(self) -> int:
        return seed_for(self.plan.settings.seed, *self.names)

    @property
    def model_settings(self) -> dict[str, Any]:
        return {"random_state": self.seed, **self.plan.settings.model.get(self.model, {})}

    @cached_property
    def scores(self) -> Entry:
        return self.plan.entry("scores", predicting, self.data.fingerprint, self.model, self.model_settings)

    @cached_property
    def realized(self) -> Entry:
        how = self.plan.metrics, asdict(self.plan.settings.chunks) | {"min_reference": None}, self.seed
        return self.plan.entry("realized", realizing, self.scores.path.stem, self.data.whole_fingerprint, how)

    def blocks(self, method: Method) -> list[BlockOfEstimates]:
        how = self.scores.path.stem, method.fingerprint, method.metrics, method.confidence, self.seed
        blocks = []
        for block in self.data.blocks:
            weights = (
                self.plan.weights(self.data, method.density_ratio, block) if method.density_ratio else None
            )
            entry = self.plan.entry(
                "estimates", estimating, how, block.fingerprint, weights and weights.path.stem
            )
            blocks.append(BlockOfEstimates(block.positions, entry, weights))
        return blocks
