"""What a run's settings ask for. Making a plan checks them, before any work starts."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from pape.errors import InputError, MissingDependencyError
from pape.experiments.backends import check_backend
from pape.experiments.cache import Cache, Entry
from pape.experiments.datasets.catalog import list_designs
from pape.experiments.datasets.dataset import Identity
from pape.experiments.fingerprints import digest, of_code
from pape.experiments.models.catalog import KINDS, OWN, Kind, default_models
from pape.experiments.settings import Settings, chosen
from pape.experiments.stages.entrant import Entrant
from pape.experiments.sweep.lineup import fingerprint_of, require_known_names, resolve_methods, short_name
from pape.experiments.sweep.policies import list_policies
from pape.experiments.targets import TARGET, files_in, resolve
from pape.metrics.definitions import Metric
from pape.problems.detection import coded_problem
from pape.problems.problem import Problem
from pape.tracking.replay import NO_LABELS

_CUSTOM_METRIC = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+")


def resolve_metric(problem: Problem, spec: str) -> list[Metric]:
    """From its name, or from the import path of a user's own."""
    if spec in problem.metric_names or not _CUSTOM_METRIC.fullmatch(spec):
        return problem.metrics([spec])
    return problem.metrics({short_name(spec): resolve(spec, "the metric")})


class Plan:
    def __init__(self, settings: Settings) -> None:
        check_backend(settings.backend, settings.n_jobs, settings.dask)
        self.settings = settings
        self.cache = Cache(Path(settings.cache_dir).expanduser().resolve())
        self.code = cache(of_code)
        self.policies = list_policies(settings.labels)
        self.reveals_labels = self.policies != [NO_LABELS]
        if self.reveals_labels and (settings.chunks.step or float("inf")) < max(settings.chunks.sizes):
            raise InputError("With chunks.step, chunks overlap, so one's labels would give away the next's.")
        designs = list_designs(settings)
        identities = self.all_identities = [design.identity for design in designs]
        problems = list(dict.fromkeys(identity.problem for identity in identities))

        occasions = [*problems, *(["labels"] if self.reveals_labels else [])]
        added = [key for occasion in occasions for key in settings.added_methods.get(occasion, [])]
        self.methods = resolve_methods([*settings.methods, *added], settings)
        keys = [method.key for method in self.methods]
        chosen("method in refresh,", settings.refresh, dict.fromkeys([*keys, *map(short_name, keys)]))
        for method in self.methods:
            if method.needs.truth and not any(identity.knows_truth for identity in identities):
                raise InputError(
                    f"{method.key} is an oracle. It needs the known truth of experiment=synthetic."
                )
        if (
            "multiclass" not in problems
        ):  # Otherwise a metric's name may hold a class that only the data knows.
            self.require_metrics([coded_problem(name) for name in problems])

        require_known_names("model", settings.model, [*KINDS, *(settings.models or [])])
        self._models = _shard({i.name: self._choose_models(i) for i in identities}, settings.shard)
        self.designs = [design for design in designs if design.identity.name in self._models]
        self.model_fingerprint = cache(self._model_fingerprint)
        self.ratio_fingerprints = {
            m.key: fingerprint_of(m.density_ratio, "the density ratio") for m in self.methods
        }

    def entry(self, stage: str, module: str, *parts: Any) -> Entry:
        """A key covers all that changes the result, and no more. `module` is the stage that makes it."""
        return self.cache.entry(stage, digest(self.code(f"pape.experiments.stages.{module}"), *parts))

    def inputs(self) -> list[Path]:
        tables = [path for design in self.designs for path in design.identity.user_files]
        return tables + files_in(
            [[{TARGET: m.target} | m.settings for m in self.methods], self.settings.model]
        )

    def metrics(self, problem: Problem) -> dict[str, list[Metric]]:
        """The metrics that each name asks for, if the problem offers them."""
        defaults = self.settings.default_metrics.get(problem.name, problem.default_metrics)
        offered = {}
        for spec in self.settings.metrics or defaults:
            try:
                offered[spec] = resolve_metric(problem, spec)
            except InputError:
                continue
        return offered

    def require_metrics(self, problems: list[Problem]) -> None:
        """Each metric must fit one of the problems, and one of the methods must support one of them."""
        offered = [self.metrics(problem) for problem in problems]
        for spec in self.settings.metrics or []:
            if not any(spec in each for each in offered):
                resolve_metric(problems[0], spec)
        metrics = [metric for each in offered for group in each.values() for metric in group]
        if not any(method.supports(metric) for method in self.methods for metric in metrics):
            raise InputError(
                f"None of the methods can estimate {sorted({metric.name for metric in metrics})}."
            )

    def models(self, identity: Identity) -> list[str]:
        return self._models[identity.name]

    def model_kind(self, model: str) -> Kind:
        return OWN if TARGET in self._model_definition(model) else KINDS[model]

    def model_settings(self, model: str) -> dict[str, Any]:
        settings = self._model_definition(model)
        if TARGET not in settings:
            return settings
        return {"encoding": settings.pop("encoding", "one_hot"), "estimator": settings}

    def is_refreshed(self, method: Entrant) -> bool:
        return not {method.key, short_name(method.key)}.isdisjoint(self.settings.refresh)

    def _model_definition(self, model: str) -> dict[str, Any]:
        return ({TARGET: model} if "." in model else {}) | self.settings.model.get(short_name(model), {})

    def _model_fingerprint(self, model: str) -> str:
        family = self.model_kind(model).family
        return digest(family, fingerprint_of(self.model_settings(model), "the model", family))

    def _choose_models(self, identity: Identity) -> list[str]:
        named = self.settings.models
        models = list(dict.fromkeys(named or identity.ready_models or default_models(identity.problem)))
        choices = dict.fromkeys([*identity.ready_models, *KINDS, *self.settings.model])
        hint = " Or give your own as model.NAME._target_=my_module.MyModel."
        chosen("model", [model for model in models if "." not in model], choices, hint)
        for model in (model for model in models if model not in identity.ready_models):
            if TARGET in (definition := self._model_definition(model)):
                resolve(definition[TARGET], "the model")
            if named and (lacks := self.model_kind(model).lacks) and not self._computes_nothing:
                others = ",".join(other for other in models if other != model)
                without = f"\nOr run the other models with 'models=[{others}]'." if others else ""
                raise MissingDependencyError(f"Cannot train {model}. {lacks}{without}")
        return models

    @property
    def _computes_nothing(self) -> bool:
        return self.settings.dry_run or self.settings.download_only


def parse_shard(shard: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"shard must read like 3/50, the third of fifty, counting from 1; not {shard!r}.")
    return int(found[1]), int(found[2])


def _shard(models: dict[str, list[str]], shard: str | None) -> dict[str, list[str]]:
    """Deal out whole datasets, whose models share the weights; or scenarios, if there are too few datasets."""
    number, count = parse_shard(shard or "1/1")
    if len(models) >= count:
        return dict(list(models.items())[number - 1 :: count])
    dealt = [(dataset, model) for dataset in models for model in models[dataset]][number - 1 :: count]
    return {dataset: [model for own, model in dealt if own == dataset] for dataset, _ in dealt}
