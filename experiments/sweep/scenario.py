"""One monitored model on one dataset: which methods run on it, and where each result lives in the cache."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from pape.experiments.cache import Entry
from pape.experiments.fingerprints import seed_for
from pape.experiments.stages.data import Block, CachedDataset
from pape.experiments.stages.estimates import Batch
from pape.experiments.stages.method_spec import MethodSpec
from pape.experiments.stages.scores import ModelSpec
from pape.experiments.sweep.choices import metrics_for, models_for
from pape.experiments.sweep.plan import Plan
from pape.metrics.definitions import Metric
from pape.tracking.replay import NO_LABELS, LabelPolicy


def scenarios_of(plan: Plan, data: CachedDataset) -> list["Scenario"]:
    """Those that are not known to be dropped."""
    scenarios = (Scenario(plan, data, model) for model in plan.models(data.info))
    return [scenario for scenario in scenarios if not scenario.reason_to_drop()]


def diagnostics_of(plan: Plan, data: CachedDataset) -> Entry:
    return plan.entry("diagnostics", data.whole_fingerprint)


@dataclass(frozen=True)
class Scenario:
    plan: Plan
    data: CachedDataset
    model: str

    @property
    def names(self) -> tuple[str, str]:
        return self.data.info.name, self.model

    @cached_property
    def seed(self) -> int:
        return seed_for(self.plan.settings.seed, *self.names)

    @cached_property
    def metrics(self) -> dict[str, list[Metric]]:
        return metrics_for(self.data.problem, self.plan.settings)

    def metric_names(self, method: MethodSpec) -> list[str]:
        metrics = filter(method.supports, chain(*self.metrics.values()))
        return list(dict.fromkeys(metric.name for metric in metrics))

    @cached_property
    def recipe(self) -> ModelSpec | None:
        """None where the data comes with the model's scores."""
        if self.model in self.data.info.ready_models:
            return None
        model = self.plan.trainable[self.model]
        return ModelSpec(self.model, model.kind.family, {"random_state": self.seed} | model.settings)

    def reason_to_drop(self) -> str:
        """As far as is known yet: the last reasons need the model's scores."""
        chunks = self.plan.settings.chunks
        size = self.data.size
        problem = self.data.problem.name
        is_short = size.reference_rows < max(chunks.sizes) * chunks.min_reference
        if is_short and not self.data.info.sets_chunks:
            return (
                f"The reference has {size.reference_rows:,} rows, under the {chunks.min_reference} whole chunks "
                f"of {max(chunks.sizes):,} that chunks.min_reference and chunks.sizes require."
            )
        if not size.chunks:
            return "Production holds no whole chunk of chunks.sizes."
        if not self.metrics:
            return f"None of the metrics fits a {problem} problem."
        return self._reason_not_to_train() or (
            self.realized.notes()["dropped"] if self.realized.exists() else ""
        )

    def _reason_not_to_train(self) -> str:
        if not self.recipe:
            return ""
        kind = self.plan.trainable[self.model].kind
        problem = self.data.problem.name
        return (
            kind.install_advice
            if problem in kind.problems
            else f"{self.model} does not fit a {problem} problem."
        )

    def others(self, method: MethodSpec) -> list["Scenario"]:
        """The models whose scores the method gets. They may belong to other shards."""
        models = models_for(self.data.info, self.plan.settings) if method.needs.other_models else []
        others = (replace(self, model=model) for model in sorted(models) if model != self.model)
        return [other for other in others if not other._reason_not_to_train()]

    def has_features(self, method: MethodSpec) -> bool:
        return method.gets_features and bool(self.data.features)

    def reason_to_skip(self, method: MethodSpec) -> str:
        if self.data.problem.name not in method.needs.problems:
            return f"It covers only {' and '.join(method.needs.problems)} problems."
        if not self.metric_names(method):
            return "It estimates none of the metrics."
        if method.needs.truth and not self.data.info.knows_truth:
            return "It is an oracle, and the truth of this data is unknown."
        if method.needs.label_times and not self.plan.is_natural:
            return "It needs the label policy natural."
        if method.needs.model and not self.recipe:
            return "It needs the model itself, and the data has only its scores."
        if len(self.others(method)) < method.needs.other_models:
            return f"It needs at least {1 + method.needs.other_models} models."
        must_share = method.density_ratio and not method.traits.has_own_density_ratio
        if (method.needs.more_than_scores or must_share) and not self.has_features(method):
            return "It needs features, and has none."
        return ""

    @property
    def methods(self) -> list[MethodSpec]:
        return [method for method in self.plan.methods if not self.reason_to_skip(method)]

    @cached_property
    def scores(self) -> Entry:
        how = [self.plan.trainable[self.model].fingerprint, self.seed] if self.recipe else self.model
        return self.plan.entry("scores", self.data.fingerprint, self.data.problem.to_json(), how)

    @cached_property
    def _metric_key(self) -> list[Any]:
        """The module of a user's own metric counts too."""
        modules = [spec.rpartition(".")[0] for spec in self.metrics]
        return [list(self.metrics), [self.plan.code(module) for module in modules if module]]

    @cached_property
    def realized(self) -> Entry:
        chunks = self.data.whole_fingerprint, self.data.blocks[0].positions.start
        how = self._metric_key, self.plan.settings.chunks.se_samples, self.seed, self.data.info.has_domains
        return self.plan.entry("realized", self.scores.path.stem, chunks, how)

    def policies(self, method: MethodSpec) -> list[LabelPolicy]:
        if not method.needs.labels:
            return [NO_LABELS]
        return [
            policy for policy in self.plan.policies if policy.age is not None or not method.needs.label_times
        ]

    def batches(self, method: MethodSpec, policy: LabelPolicy) -> Iterator[Batch]:
        if not method.traits.chooses:
            policy = replace(policy, choice="random")
        how = [self.scores.path.stem, method.fingerprint, self._metric_key, method.confidence, self.seed]
        if policy.age is not None:
            how.append(self.data.timing_fingerprint)
        how += [[other.model, other.scores.path.stem] for other in self.others(method)]
        for block in self.data.series if method.needs.labels else self.data.blocks:
            # Without features, weights depend on the scores, so each method makes its own.
            weights = (
                self._weights(method, block) if method.density_ratio and self.has_features(method) else None
            )
            parts = how, asdict(policy), block.fingerprint, weights and weights.path.stem
            yield Batch(block.positions, self.plan.entry("estimates", *parts), weights, policy)

    def all_batches(self, method: MethodSpec) -> list[Batch]:
        """Under every policy, each once."""
        batches = [batch for policy in self.policies(method) for batch in self.batches(method, policy)]
        return list({batch.entry: batch for batch in batches}.values())

    def ratio_seed(self, method: MethodSpec) -> int:
        """Only a plugged-in model draws random numbers."""
        is_named = isinstance(method.density_ratio, str)
        return 0 if is_named else seed_for(self.plan.settings.seed, self.names[0])

    def _weights(self, method: MethodSpec, block: Block) -> Entry:
        how = self.plan.ratio_fingerprints[method.key], self.ratio_seed(method)
        chunks = block.fingerprint, block.positions.start
        return self.plan.entry("weights", self.data.fingerprint, chunks, how)
