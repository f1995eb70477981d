"""The picklable jobs that make whatever the cache lacks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pape.experiments.backends.watchdog import Watchdog
from pape.experiments.cache import Entry
from pape.experiments.stages.data import CachedDataset
from pape.experiments.stages.diagnostics import store_diagnostics
from pape.experiments.stages.estimates import Batch, Estimation, PartialResults
from pape.experiments.stages.method_spec import MethodSpec
from pape.experiments.stages.realized import store_realized
from pape.experiments.stages.scores import ModelSpec, read_outputs, store_outputs
from pape.experiments.stages.weights import store_weights
from pape.experiments.sweep import costs
from pape.experiments.sweep.choices import resolve_metric
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.scenario import Scenario, diagnostics_of, scenarios_of
from pape.metrics.definitions import Metric


@dataclass(frozen=True)
class Job:
    work: Callable[[], Any]
    effort: float
    """Projected CPU seconds. They order the jobs and pace the progress bar."""
    stage: str
    dataset: str
    model: str = ""
    method: str = ""
    watchdog: Watchdog | None = None


@dataclass(frozen=True)
class _ScenarioInputs:
    """What a worker needs to know of a scenario."""

    data: CachedDataset
    model: str
    recipe: ModelSpec | None
    scores: Entry
    metric_specs: list[str]
    seed: int

    @classmethod
    def of(cls, s: Scenario) -> "_ScenarioInputs":
        return cls(s.data, s.model, s.recipe, s.scores, list(s.metrics), s.seed)

    def _metrics(self) -> list[Metric]:
        metrics = [metric for spec in self.metric_specs for metric in resolve_metric(self.data.problem, spec)]
        return list({metric.name: metric for metric in metrics}.values())

    def score(self, realized: Entry, n_samples: int) -> None:
        dataset = self.data.load()
        if not self.scores.exists():
            store_outputs(dataset, self.model, self.recipe, self.scores)
        outputs = read_outputs(self.scores, dataset.problem)
        store_realized(dataset, outputs, self._metrics(), n_samples, self.seed, realized)

    def estimate(
        self, method: MethodSpec, batches: list[Batch], others: dict[str, Entry], watchdog: Watchdog
    ) -> PartialResults:
        if any(batch.weights and not batch.weights.exists() for batch in batches):
            raise RuntimeError("The density-ratio weights that it needs could not be computed.")
        if lacking := [name for name, scores in others.items() if not scores.exists()]:
            raise RuntimeError(f"It needs the scores of {', '.join(lacking)}, which could not be computed.")
        dataset = self.data.load()
        metrics = list(filter(method.supports, self._metrics()))
        model = self.recipe.train(dataset) if self.recipe and method.needs.model else None
        outputs = read_outputs(self.scores, dataset.problem)
        dataset = dataset if method.gets_features else dataset.without_features()
        is_pooled = self.data.info.is_pooled
        other_outputs = {name: read_outputs(scores, dataset.problem) for name, scores in others.items()}
        estimation = Estimation(
            dataset, outputs, method, metrics, self.seed, watchdog, is_pooled, other_outputs
        )
        return estimation.store(batches, model)


def _with_dataset(data: CachedDataset, store: Callable[..., None], *arguments: Any) -> None:
    """The worker loads the dataset, so that it need not travel."""
    store(data.load(), *arguments)


def _missing(scenario: Scenario, method: MethodSpec) -> list[Batch]:
    return [batch for batch in scenario.all_batches(method) if not batch.entry.exists()]


def shared_jobs(plan: Plan, data: CachedDataset) -> Iterator[Job]:
    """What methods share: scores, weights and diagnostics, none of which waits for another."""
    name = data.info.name
    size = data.size
    weighted = set()
    scenarios = scenarios_of(plan, data)
    others = [other for s in scenarios for method in s.methods for other in s.others(method)]
    for s in {s.model: s for s in [*others, *scenarios]}.values():
        if not (s.scores.exists() and s.realized.exists()):
            work = partial(_ScenarioInputs.of(s).score, s.realized, plan.settings.chunks.se_samples)
            yield Job(work, costs.of_model(s.model, size, not s.recipe), "model", *s.names)
    for s in scenarios:
        for method in (method for method in s.methods if method.density_ratio):
            for batch in _missing(s, method):
                if batch.weights and batch.weights not in weighted and not batch.weights.exists():
                    weighted.add(batch.weights)
                    how = method.density_ratio, s.ratio_seed(method)
                    work = partial(_with_dataset, data, store_weights, *how, batch.positions, batch.weights)
                    yield Job(work, costs.of_stage("weights", size, len(batch.positions)), "weights", name)
    if (
        scenarios
        and data.features
        and plan.settings.diagnostics
        and not (entry := diagnostics_of(plan, data)).exists()
    ):
        effort = costs.of_stage("diagnostics", size)
        yield Job(partial(_with_dataset, data, store_diagnostics, entry), effort, "diagnostics", name)


def estimate_jobs(plan: Plan, scenarios: Sequence[Scenario], workers: int) -> Iterator[Job]:
    """A job for each scenario and method. Each fits once, so they are cut finer only to fill idle workers."""
    wanted = [
        (s, method, batches) for s in scenarios for method in s.methods if (batches := _missing(s, method))
    ]
    efforts = [
        costs.of_method(method, s.data.size, sum(len(batch.positions) for batch in batches))
        for s, method, batches in wanted
    ]
    fair_share = sum(efforts) / workers
    for (s, method, batches), effort in zip(wanted, efforts, strict=True):
        n_jobs = min(len(batches), math.ceil(effort / fair_share))
        for share in (batches[first::n_jobs] for first in range(n_jobs)):
            watchdog = Watchdog(plan.settings.timeout, plan.cache.folder / "timeouts")
            others = {other.model: other.scores for other in s.others(method)}
            work = partial(_ScenarioInputs.of(s).estimate, method, share, others, watchdog)
            yield Job(work, effort / n_jobs, "estimate", *s.names, method.key, watchdog)
