"""Say what a run would download and compute, without doing either."""

import math

from pape.experiments.datasets.catalog import open_census
from pape.experiments.datasets.census.years import OverYears
from pape.experiments.datasets.dataset import Design
from pape.experiments.stages.preparing import dataset_key, find_prepared
from pape.experiments.sweep import jobs
from pape.experiments.sweep.plan import Plan

_WEIGHT_BYTES = 3.5  # a reference row and chunk, compressed


def _work(plan: Plan, design: Design, at_hand: bool) -> tuple[str, float]:
    """A line about one dataset, and the bytes of weights that it would add to the cache."""
    models = ", ".join(plan.models(design.identity))
    if at_hand and (data := find_prepared(design, plan.cache, dataset_key(design))):
        if reason := plan.reason_to_drop(data):
            return f"dropped. {reason}", 0
        groundwork = list(jobs.groundwork(plan, data))
        scenarios = [scenario for scenario in plan.scenarios(data) if not jobs.is_dropped(scenario)]
        n_jobs = len(groundwork) + len(list(jobs.estimation(plan, scenarios, workers=1)))
        n_chunks = sum(len(block.positions) for block in data.blocks)
        to_weigh = n_chunks * sum(job.stage == "weights" for job in groundwork) / len(data.blocks)
        return f"{n_chunks} chunks; {models}; {n_jobs} jobs left", to_weigh * data.n_reference * _WEIGHT_BYTES
    if isinstance(design, OverYears):
        rows = design.people.census.estimated_rows(design.people.task, design.state)
        n_chunks = sum(
            rows * len(design.years.production) // (design.chunks.step or n) for n in design.chunks.sizes
        )
        return (
            f"about {rows:,} reference rows and {n_chunks} chunks; {models}",
            rows * n_chunks * _WEIGHT_BYTES,
        )
    return f"to be prepared; {models}", math.nan


def describe(plan: Plan) -> str:
    census = open_census(plan.settings)
    files = dict.fromkeys(file for design in plan.designs for file in design.identity.files)
    missing = {file: census.download_bytes(*file) for file in files if not census.is_present(*file)}
    work = {
        d.identity.name: _work(plan, d, missing.keys().isdisjoint(d.identity.files)) for d in plan.designs
    }
    n_scenarios = sum(len(plan.models(design.identity)) for design in plan.designs)
    megabytes = sum(size for _, size in work.values()) / 1e6
    growth = (
        "an amount that is known once the data is prepared"
        if math.isnan(megabytes)
        else f"about {megabytes:,.0f} MB"
    )
    return "\n".join(
        [
            *(f"download {census.url(*file)} (about {size / 1e6:.0f} MB)" for file, size in missing.items()),
            *(f"compute  {name}: {line}" for name, (line, _) in work.items()),
            f"\nTo download: {len(missing)} of {len(files)} files, about {sum(missing.values()) / 1e6:,.0f} MB.",
            f"To compute, unless cached: {len(work)} datasets, {n_scenarios:,} scenarios before the filters, "
            f"with {', '.join(method.key for method in plan.methods)}.",
            f"Weights, the bulk of the cache, add {growth}.",
        ]
    )
