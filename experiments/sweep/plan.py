"""What a run's settings ask for. Making a plan checks them, before any work starts."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from pape.errors import InputError
from pape.experiments.backends import check_backend
from pape.experiments.cache import Cache, Entry
from pape.experiments.datasets.catalog import list_designs
from pape.experiments.datasets.dataset import Identity
from pape.experiments.fingerprints import digest, of_code, of_settings
from pape.experiments.models.catalog import KINDS
from pape.experiments.settings import Settings
from pape.experiments.sweep.method_choice import resolve_methods
from pape.experiments.sweep.metric_choice import require_metrics
from pape.experiments.sweep.model_choice import models_for, resolve_models
from pape.experiments.sweep.policies import list_policies
from pape.experiments.sweep.shards import share_of
from pape.experiments.targets import TARGET, files_in, require_known_names
from pape.problems.detection import coded_problem
from pape.tracking.replay import NO_LABELS


class Plan:
    def __init__(self, settings: Settings) -> None:
        check_backend(settings.backend, settings.n_jobs, settings.dask)
        self.settings = settings
        self.cache = Cache(Path(settings.cache_dir).expanduser().resolve())
        self.code = cache(of_code)

        self.policies = list_policies(settings.labels)
        self.reveals_labels = self.policies != [NO_LABELS]
        if self.reveals_labels and (settings.chunks.step or math.inf) < max(settings.chunks.sizes):
            raise InputError("With chunks.step, chunks overlap, so one's labels would give away the next's.")

        designs = list_designs(settings)
        self.all_identities = [design.identity for design in designs]
        self.methods = resolve_methods(self.all_identities, self.reveals_labels, settings)
        self.ratio_fingerprints = {m.key: of_settings(m.density_ratio, "the ratio") for m in self.methods}

        problems = dict.fromkeys(identity.problem for identity in self.all_identities)
        # The name of a multiclass metric may hold a class, which only the prepared data knows.
        if "multiclass" not in problems:
            require_metrics([coded_problem(name) for name in problems], self.methods, settings)

        require_known_names("model", settings.model, [*KINDS, *(settings.models or [])])
        self.trainable = resolve_models(self.all_identities, settings)
        self._models = share_of(
            {i.name: models_for(i, settings) for i in self.all_identities}, settings.shard
        )
        self.designs = [design for design in designs if design.identity.name in self._models]

    def models(self, identity: Identity) -> list[str]:
        return self._models[identity.name]

    def entry(self, stage: str, module: str, *parts: Any) -> Entry:
        """A key covers all that changes the result, and no more. `module` is the stage that makes it."""
        return self.cache.entry(stage, digest(self.code(f"pape.experiments.stages.{module}"), *parts))

    def inputs(self) -> list[Path]:
        """The user's own files that the run reads."""
        tables = [path for identity in self.all_identities for path in identity.user_files]
        methods = [{TARGET: method.target} | method.settings for method in self.methods]
        return tables + files_in([methods, [model.settings for model in self.trainable.values()]])
