"""Say on one screen what a run would download and cost, without doing any of it."""

import textwrap
from typing import NamedTuple

import pandas as pd

from pape.experiments.backends import load_cluster
from pape.experiments.datasets.dataset import DatasetInfo, Design, Size
from pape.experiments.label_policies import setting_name
from pape.experiments.stages.data import dataset_key, find_prepared
from pape.experiments.sweep import costs, jobs
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.scenario import scenarios_of

_WEIGHT_BYTES = 3.5  # a reference row and chunk, compressed
_START_SECONDS = 4  # to load the libraries and draw a small report, by a profile of one run
_FILES_NAMED = 3
_SHARED = {"weights": "the density ratio"}


class _Work(NamedTuple):
    size: Size
    seconds: pd.Series
    """By kind of piece, and name."""
    weighted_chunks: float


def _tallied(pieces: list[tuple[str, str, float]]) -> pd.Series:
    table = pd.DataFrame(pieces, columns=["kind", "name", "seconds"]).astype({"seconds": float})
    return table.groupby(["kind", "name"])["seconds"].sum()


def _from_scratch(plan: Plan, info: DatasetInfo, size: Size) -> _Work:
    methods = [method for method in plan.methods if info.problem in method.needs.problems]
    models = plan.models(info)
    weighted_chunks = size.chunks * len({str(m.density_ratio) for m in methods if m.density_ratio})
    pieces = [("models", model, costs.of_model(model, size, model in info.ready_models)) for model in models]
    for method in methods:
        n_chunks = size.chunks * (len(plan.policies) if method.needs.labels else 1)
        pieces.append(("methods", method.key, len(models) * costs.of_method(method, size, n_chunks)))
    pieces.append(("methods", _SHARED["weights"], costs.of_stage("weights", size, weighted_chunks)))
    stages = ["data", *["diagnostics"] * plan.settings.diagnostics]
    pieces += [("other", stage, costs.of_stage(stage, size)) for stage in stages]
    return _Work(size, _tallied(pieces), weighted_chunks)


def _piece(job: jobs.Job) -> tuple[str, str, float]:
    if job.method or job.stage in _SHARED:
        return "methods", job.method or _SHARED[job.stage], job.effort
    return "models" if job.model else "other", job.model or job.stage, job.effort


def _work(plan: Plan, design: Design) -> _Work:
    on_disk = not any(file.is_missing() for file in design.info.files)
    if not (data := on_disk and find_prepared(design, plan.cache, dataset_key(design))):
        return _from_scratch(plan, design.info, design.rough_size())
    left = [*jobs.shared_jobs(plan, data), *jobs.estimate_jobs(plan, scenarios_of(plan, data), workers=1)]
    weighted = sum(job.stage == "weights" for job in left) * data.size.chunks / max(len(data.blocks), 1)
    return _Work(data.size, _tallied(list(map(_piece, left))), weighted)


def _total(work: list[_Work]) -> pd.Series:
    start = _tallied([("other", "start and report", _START_SECONDS)])
    return pd.concat([start, *(each.seconds for each in work)]).groupby(["kind", "name"]).sum()


def projected_seconds(plan: Plan) -> pd.Series:
    """By kind of work, and name."""
    return _total([_work(plan, design) for design in plan.designs])


def _time(plan: Plan, work: list[_Work]) -> list[str]:
    seconds = _total(work)
    hours = seconds.sum() / 3600
    digits = 1 if hours > 1 else 3
    guessed = {method.key for method in plan.methods if not costs.is_measured(method)}
    lines = [
        f"Time      about {hours:,.{digits}f} CPU hours, less what is cached; projected from measured costs"
    ]
    for kind, own in (seconds[seconds > 0] / 3600).sort_values(ascending=False).groupby("kind"):
        parts = [f"{name} {one:,.{digits}f}{'?' * (name in guessed)}" for (_, name), one in own.items()]
        lines += textwrap.wrap(
            f"{kind}: {', '.join(parts)}", 110, initial_indent=" " * 10, subsequent_indent=" " * 12
        )
    return lines + ["          ? marks a guess, for a method whose cost was not measured"] * bool(guessed)


def _downloads(plan: Plan) -> list[str]:
    files = dict.fromkeys(file for design in plan.designs for file in design.info.files)
    missing = dict(file.describe() for file in files if file.is_missing())
    named = [*missing][:_FILES_NAMED] + ["..."] * (len(missing) > _FILES_NAMED)
    total = f"Download  {len(missing)} of {len(files)} files, about {sum(missing.values()) / 1e6:,.0f} MB"
    return [total, *(f"          {url}" for url in named)]


def describe(plan: Plan) -> str:
    work = [_work(plan, design) for design in plan.designs]
    scenarios = [(d.info, model) for d in plan.designs for model in plan.models(d.info)]
    trained = [model for info, model in scenarios if model not in info.ready_models]
    missing = {model: plan.trainable[model].kind.install_advice for model in trained}
    megabytes = max(costs.megabytes(each.size) for each in work)
    cache = sum(each.weighted_chunks * each.size.reference_rows for each in work) * _WEIGHT_BYTES / 1e6
    lines = [
        *_downloads(plan),
        f"Compute   {len(work)} datasets, {len(scenarios):,} scenarios before the filters",
        f"Models    {', '.join(dict.fromkeys(model for _, model in scenarios))}",
        *(f"          {model} cannot be trained yet. {why}" for model, why in missing.items() if why),
        f"Methods   {', '.join(method.key for method in plan.methods)}",
        f"Labels    {', '.join(map(setting_name, plan.policies))}",
        *_time(plan, work),
        f"Memory    about {megabytes / 1000:.1f} GB for the worker that has the largest dataset",
        f"Disk      about {cache:,.0f} MB more of weights, the bulk of the cache",
    ]
    if slurm := plan.settings.dask.get("slurm"):
        script = load_cluster().slurm_script(slurm, plan.settings.dask.get("jobs"))
        lines.append(f"\nEach of {plan.settings.dask['jobs']} SLURM jobs would run:\n")
        lines.append(script.replace("\n\n", "\n").strip())
    return "\n".join(lines)
