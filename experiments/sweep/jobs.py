"""The jobs that make whatever the cache lacks.

    data ─┬─ training ── realized ─┬─ estimates
          ├─ weights ──────────────┘
          └─ diagnostics

A stage is planned when the one before it is done, since its cache keys come from what that made.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pape.experiments.backends.watchdog import Watchdog
from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import Design
from pape.experiments.models.tree_batches import tree_batches
from pape.experiments.stages.data import CachedDataset, dataset_key, find_prepared, is_prepared, prepare
from pape.experiments.stages.diagnostics import store_diagnostics
from pape.experiments.stages.estimates import Batch
from pape.experiments.stages.method_spec import MethodSpec
from pape.experiments.stages.training import store_forest, store_ready_scores, store_votes
from pape.experiments.stages.weights import store_weights
from pape.experiments.sweep import work
from pape.experiments.sweep.choices import require_metrics
from pape.experiments.sweep.graph import Job, Piece, Then
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.projection import Gpus, Projection
from pape.experiments.sweep.scenario import Scenario, diagnostics_of, scenarios_of

Nodes = Iterator[Job | Then]
_WORTH_SPLITTING = 0.8  # Each part fits the method again, so it must take less than this share. Set by hand.


@dataclass
class Planner:
    plan: Plan
    gpus: Gpus
    prepared: dict[str, CachedDataset] = field(default_factory=dict)
    scenarios: dict[str, list[Scenario]] = field(default_factory=dict)

    def jobs(self, designs: Iterable[Design]) -> Nodes:
        for design in designs:
            key = dataset_key(design, self.plan.code)
            rough = Projection(self.plan, design.info, design.rough_size, self.gpus)
            if not is_prepared(self.plan.cache, key):
                yield Job(partial(prepare, design, self.plan.cache, key), rough.data(), makes=key)
            yield Then([key], partial(self._of_dataset, design, key), rough.after_data)

    def _of_dataset(self, design: Design, key: str) -> Nodes:
        plan = self.plan
        if data := find_prepared(design, plan.cache, key):
            self.prepared[data.info.name] = data
            if len(self.prepared) == len(plan.designs) and not plan.settings.shard:
                require_metrics(
                    [each.problem for each in self.prepared.values()], plan.methods, plan.settings
                )
            self.scenarios[data.info.name] = scenarios = scenarios_of(plan, data)
            projection = Projection(plan, data.info, lambda: data.size, self.gpus)
            yield from _DatasetJobs(plan, data, projection).of(
                [s for s in scenarios if not s.reason_not_to_run]
            )


@dataclass(frozen=True)
class _DatasetJobs:
    plan: Plan
    data: CachedDataset
    projection: Projection

    def of(self, scenarios: list[Scenario]) -> Nodes:
        others = [other for s in scenarios for method in s.methods for other in s.others(method)]
        for s in dict.fromkeys([*scenarios, *others]):
            if self._refresh(s.model, [s.training_entry]) or not s.find_training():
                yield self._training(s)
        for method in self.plan.methods:
            if scenarios and not isinstance(method.density_ratio, str):
                self._refresh(method.key, scenarios[0].weights(method).values())
        for s in scenarios:
            if not s.is_realized():  # Its estimates cannot be planned yet, but their weights can.
                for method in s.methods:
                    yield from self._weights(s, method, s.weights(method))
            yield Then([s.training_entry], partial(self._after_training, s), partial(self._foresee, s))
        entry = diagnostics_of(self.plan, self.data)
        if scenarios and self.data.features and self.plan.settings.diagnostics and not entry.exists():
            yield Job(self._on_dataset(store_diagnostics, entry), self.projection.diagnostics())

    def _refresh(self, key: str, entries: Iterable[Entry]) -> bool:
        if (refreshes := self.plan.refreshes(key)) and not self.plan.settings.dry_run:
            for entry in entries:
                entry.discard()
        return refreshes

    def _on_dataset(self, store: Callable[..., None], *arguments: Any) -> Callable[[], None]:
        return partial(work.with_dataset, self.data, store, *arguments)

    def _foresee(self, s: Scenario) -> list[Piece]:
        return [self.projection.realized(s.model), *self.projection.estimates(s.model, s.methods)]

    def _training(self, s: Scenario) -> Job:
        entry = s.training_entry
        piece = self.projection.training(s.model)
        if not s.recipe:
            store = self._on_dataset(store_ready_scores, entry, self.data.cache, s.model)
            return Job(store, piece, entry)
        split = (
            partial(self._forest_in_batches, s, piece)
            if self.plan.trainable[s.model].kind.is_forest
            else None
        )
        return Job(partial(work.train, self.data, entry, s.recipe), piece, entry, split=split)

    def _forest_in_batches(self, s: Scenario, whole: Piece, _: int) -> list[Job]:
        assert s.recipe
        entry = s.training_entry
        batches = tree_batches(s.recipe.settings)
        votes = {trees: self.plan.cache.entry("votes", f"{entry.key}-{trees.start}") for trees in batches}
        later = whole.chain - whole.seconds
        part = whole._replace(seconds=whole.shortest, chain=whole.shortest + later)
        jobs = [
            Job(self._on_dataset(store_votes, v, s.recipe, trees), part, v)
            for trees, v in votes.items()
            if not v.exists()
        ]
        join = self._on_dataset(store_forest, entry, self.data.cache, s.model, votes)
        return [*jobs, Job(join, whole._replace(seconds=0, chain=later), entry, list(votes.values()))]

    def _weights(self, s: Scenario, method: MethodSpec, entries: dict[range, Entry]) -> Nodes:
        how = method.density_ratio, s.ratio_seed(method)
        for positions, entry in entries.items():
            if not entry.exists():
                store = self._on_dataset(store_weights, *how, positions, entry)
                yield Job(store, self.projection.weights(len(positions)), entry)

    def _after_training(self, s: Scenario) -> Nodes:
        if s.find_training():
            if not s.is_realized():
                realize = partial(work.Scored.of(s).realize, s.realized, self.plan.settings.chunks.se_samples)
                yield Job(realize, self.projection.realized(s.model), s.realized)
            foresee = partial(self.projection.estimates, s.model)
            for method in s.methods:
                needs = [s.realized, *(other.training_entry for other in s.others(method))]
                yield Then(needs, partial(self._of_method, s, method), partial(foresee, [method]))

    def _of_method(self, s: Scenario, method: MethodSpec) -> Nodes:
        if not s.is_realized() or s.reason_to_drop():
            return
        batches = s.all_batches(method)
        if not self._refresh(method.key, (batch.entry for batch in batches)):
            batches = [batch for batch in batches if not batch.entry.exists()]
        if batches:
            yield from self._weights(s, method, {b.positions: b.weights for b in batches if b.weights})
            others = {other.model: other.scores if other.training else None for other in s.others(method)}
            job_for = partial(self._estimate, s, method, others)
            yield replace(job_for(batches), split=partial(_in_parts, job_for, batches))

    def _estimate(
        self, s: Scenario, method: MethodSpec, others: dict[str, Entry | None], batches: list[Batch]
    ) -> Job:
        watchdog = Watchdog(self.plan.settings.timeout, self.plan.cache.folder / "timeouts")
        piece = self.projection.estimate(s.model, method, sum(len(batch.positions) for batch in batches))
        return Job(
            partial(work.Scored.of(s).estimate, method, batches, others, watchdog),
            # A model that is trained again must give the cached scores, and a GPU would not give a CPU's.
            piece._replace(device="cpu") if s.training.get("device") == "cpu" else piece,
            needs=[batch.weights for batch in batches if batch.weights],
            watchdog=watchdog,
        )


def _in_parts(job_for: Callable[[list[Batch]], Job], batches: list[Batch], count: int) -> list[Job]:
    count = min(count, len(batches))
    parts = [job_for(batches[first::count]) for first in range(count)]
    return parts if parts[0].piece.seconds < _WORTH_SPLITTING * job_for(batches).piece.seconds else []
