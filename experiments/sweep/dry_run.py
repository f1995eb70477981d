"""Say on one screen what a run would download and cost, without doing any of it."""

from typing import NamedTuple

from pape.experiments.backends import load_cluster
from pape.experiments.datasets.dataset import Design, Identity, Size
from pape.experiments.stages.preparing import dataset_key, find_prepared
from pape.experiments.sweep import jobs
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.policies import name_policy
from pape.experiments.sweep.scenario import scenarios_of

_WEIGHT_BYTES = 3.5  # a reference row and chunk, compressed
_IDLE_MEGABYTES, _MEGABYTES_A_ROW = 480, 640e-6  # from benchmarks/full_sweep.py
_FILES_NAMED = 3


class _Work(NamedTuple):
    size: Size
    seconds: float
    weighed_chunks: float


def _from_scratch(plan: Plan, identity: Identity, size: Size) -> _Work:
    methods = [method for method in plan.methods if identity.problem in method.needs.problems]
    models, n_ratios = plan.models(identity), len({str(m.density_ratio) for m in methods if m.density_ratio})
    each_model = sum(m.needs.effort * (len(plan.policies) if m.needs.labels else 1) for m in methods)
    shared = n_ratios * jobs.WEIGHTS_EFFORT + plan.settings.diagnostics * jobs.DIAGNOSTICS_EFFORT
    training = sum(jobs.model_effort(plan, model, size, model in identity.ready_models) for model in models)
    seconds = training + jobs.chunk_effort(len(models) * each_model + shared, size, size.chunks)
    return _Work(size, seconds, n_ratios * size.chunks)


def _work(plan: Plan, design: Design) -> _Work:
    at_hand = not any(file.is_missing() for file in design.identity.files)
    if not (data := at_hand and find_prepared(design, plan.cache, dataset_key(design))):
        return _from_scratch(plan, design.identity, design.rough_size())
    scenarios = [scenario for scenario in scenarios_of(plan, data) if not scenario.reason_to_drop()]
    left = [*jobs.shared_jobs(plan, data), *jobs.estimate_jobs(plan, scenarios, workers=1)]
    weighed = sum(job.stage == "weights" for job in left) * data.size.chunks / max(len(data.blocks), 1)
    return _Work(data.size, sum(job.effort for job in left), weighed)


def _downloads(plan: Plan) -> list[str]:
    files = dict.fromkeys(file for design in plan.designs for file in design.identity.files)
    missing = dict(file.describe() for file in files if file.is_missing())
    named = [*missing][:_FILES_NAMED] + ["..."] * (len(missing) > _FILES_NAMED)
    total = f"Download  {len(missing)} of {len(files)} files, about {sum(missing.values()) / 1e6:,.0f} MB"
    return [total, *(f"          {url}" for url in named)]


def describe(plan: Plan) -> str:
    work, settings = [_work(plan, design) for design in plan.designs], plan.settings
    scenarios = [(d.identity, model) for d in plan.designs for model in plan.models(d.identity)]
    trained = dict.fromkeys(model for identity, model in scenarios if model not in identity.ready_models)
    hours = sum(each.seconds for each in work) / 3600
    megabytes = _IDLE_MEGABYTES + _MEGABYTES_A_ROW * max(each.size.rows for each in work)
    cache = sum(each.weighed_chunks * each.size.reference_rows for each in work) * _WEIGHT_BYTES / 1e6
    lines = [
        *_downloads(plan),
        f"Compute   {len(work)} datasets, {len(scenarios):,} scenarios before the filters",
        f"Models    {', '.join(dict.fromkeys(model for _, model in scenarios))}",
        *(
            f"          {m} cannot be trained yet. {lacks}"
            for m in trained
            if (lacks := plan.trainable[m].kind.lacks)
        ),
        f"Methods   {', '.join(method.key for method in plan.methods)}",
        f"Labels    {', '.join(map(name_policy, plan.policies))}",
        f"Time      about {hours:,.2f} CPU hours, less what is cached; a rough projection, not a measurement",
        f"Memory    about {megabytes / 1000:.1f} GB for the worker that has the largest dataset",
        f"Disk      about {cache:,.0f} MB more of weights, the bulk of the cache",
    ]
    if slurm := settings.dask.get("slurm"):
        script = load_cluster().slurm_script(slurm, settings.dask.get("jobs"))
        lines += [
            f"\nEach of {settings.dask['jobs']} SLURM jobs would run:\n",
            script.replace("\n\n", "\n").strip(),
        ]
    return "\n".join(lines)
