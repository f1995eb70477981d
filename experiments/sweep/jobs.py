"""The picklable jobs of stages 2 and 3, for whatever the cache lacks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pape.experiments.cache import Entry
from pape.experiments.settings import Chunks
from pape.experiments.stages.diagnosing import store_diagnostics
from pape.experiments.stages.estimating import BlockOfEstimates, Leftovers, store_estimates
from pape.experiments.stages.predicting import store_scores
from pape.experiments.stages.preparing import Prepared
from pape.experiments.stages.realizing import store_realized
from pape.experiments.stages.weighting import store_weights
from pape.experiments.sweep.entrants import Method, instantiate
from pape.experiments.sweep.plan import Plan, Scenario

# Rough CPU seconds a million rows. They only order the jobs and pace the progress bar.
_MODEL_EFFORT = {"random_forest": 50, "ft_transformer": 5000}
_METHOD_EFFORT = {"reverse_testing": 1.5, "doubly_robust": 2}
_OTHER_MODEL_EFFORT, _WEIGHTS_EFFORT, _OTHER_METHOD_EFFORT = 8, 5, 0.15


@dataclass(frozen=True)
class Job:
    work: Callable[[], Any]
    effort: float
    stage: str
    dataset: str
    model: str = ""
    method: str = ""


def _score(
    data: Prepared,
    model: str,
    settings: dict[str, Any],
    scores: Entry,
    realized: Entry,
    metrics: list[str],
    chunks: Chunks,
    seed: int,
) -> None:
    if not scores.exists():
        store_scores(data.load(), model, settings, scores)
    store_realized(data.load(), scores.read(), metrics, chunks, seed, realized)


def _weigh(data: Prepared, ratio: Any, blocks: list[tuple[range, Entry]]) -> None:
    store_weights(data.load(), instantiate(ratio), blocks)


def _diagnose(data: Prepared, entry: Entry) -> None:
    store_diagnostics(data.load(), entry)


def _estimate(
    data: Prepared, scores: Entry, method: Method, seed: int, blocks: list[BlockOfEstimates]
) -> Leftovers:
    if any(block.weights and not block.weights.exists() for block in blocks):
        raise RuntimeError("The density-ratio weights that it needs could not be computed.")
    return store_estimates(data.load(), scores.read(), method, seed, blocks)


def _reference_rows(data: Prepared, blocks: Sequence[BlockOfEstimates]) -> float:
    return data.n_reference * sum(len(block.positions) for block in blocks) / 1e6


def _missing(scenario: Scenario, method: Method) -> list[BlockOfEstimates]:
    return [block for block in scenario.blocks(method) if not block.entry.exists()]


def is_dropped(scenario: Scenario) -> bool:
    return scenario.realized.exists() and bool(scenario.realized.notes()["dropped"])


def groundwork(plan: Plan, data: Prepared) -> Iterator[Job]:
    """Scores, weights and diagnostics, none of which waits for another."""
    name, weighed = data.identity.name, set()
    for s in plan.scenarios(data):
        if not (s.scores.exists() and s.realized.exists()):
            how = plan.metrics, plan.settings.chunks, s.seed
            work = partial(_score, data, s.model, s.model_settings, s.scores, s.realized, *how)
            yield Job(
                work, _MODEL_EFFORT.get(s.model, _OTHER_MODEL_EFFORT) * data.n_rows / 1e6, "model", *s.names
            )
        for method in [] if is_dropped(s) else plan.methods:
            for block in _missing(s, method):
                if block.weights and block.weights not in weighed and not block.weights.exists():
                    weighed.add(block.weights)
                    work = partial(_weigh, data, method.density_ratio, [(block.positions, block.weights)])
                    yield Job(work, _WEIGHTS_EFFORT * _reference_rows(data, [block]), "weights", name)
    if plan.settings.diagnostics and not plan.diagnostics(data).exists():
        yield Job(
            partial(_diagnose, data, plan.diagnostics(data)), 5 * data.n_rows / 1e6, "diagnostics", name
        )


def estimation(plan: Plan, scenarios: Sequence[Scenario], workers: int) -> Iterator[Job]:
    """A job for each scenario and method. Each fits once, so they are cut finer only to fill idle workers."""
    wanted = [
        (s, method, blocks) for s in scenarios for method in plan.methods if (blocks := _missing(s, method))
    ]
    efforts = [
        _METHOD_EFFORT.get(m.key, _OTHER_METHOD_EFFORT) * _reference_rows(s.data, b) for s, m, b in wanted
    ]
    fair_share = sum(efforts) / workers
    for (s, method, blocks), effort in zip(wanted, efforts, strict=True):
        n_jobs = min(len(blocks), math.ceil(effort / fair_share))
        for share in (blocks[first::n_jobs] for first in range(n_jobs)):
            work = partial(_estimate, s.data, s.scores, method, s.seed, share)
            yield Job(work, effort / n_jobs, "estimate", *s.names, method.key)
