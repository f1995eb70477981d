"""Run a plan's stages on a back end. A failure is recorded, and the rest go on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from pape.errors import InputError
from pape.experiments.backends import Backend, JobFailure, open_backend
from pape.experiments.datasets.catalog import open_census
from pape.experiments.datasets.dataset import Design
from pape.experiments.stages.preparing import Prepared, dataset_key, find_prepared, prepare
from pape.experiments.sweep import jobs
from pape.experiments.sweep.jobs import Job
from pape.experiments.sweep.plan import Plan

_FAILED_DOWNLOADS_IN_A_ROW = 3  # After these, the network or the server is taken to be down.
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"


class Failure(NamedTuple):
    dataset: str
    model: str
    method: str
    stage: str
    error: str
    traceback: str = ""


@dataclass
class Outcome:
    """All that a sweep knows beyond what is in the cache."""

    prepared: dict[str, Prepared] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    uncached: dict[tuple[str, str, str], list[pd.DataFrame]] = field(
        default_factory=lambda: defaultdict(list)
    )
    jobs_run: int = 0


def run_sweep(plan: Plan) -> Outcome:
    settings, outcome = plan.settings, Outcome()
    with ExitStack() as stack:

        @cache
        def backend() -> Backend:  # A run that is all cached starts no workers.
            return stack.enter_context(open_backend(settings.backend, settings.n_jobs, settings.dask))

        _prepare(plan, _fetch(plan, outcome), backend, outcome)
        datasets = [data for data in outcome.prepared.values() if not plan.reason_to_drop(data)]
        scenarios = [scenario for data in datasets for scenario in plan.scenarios(data)]
        groundwork = [job for data in datasets for job in jobs.groundwork(plan, data)]
        foreseen = list(jobs.estimation(plan, [s for s in scenarios if not jobs.is_dropped(s)], workers=1))
        if not groundwork and not foreseen:
            return outcome
        with _progress("Models and weights", groundwork + foreseen) as bar:
            _run(groundwork, backend(), bar, outcome)
            scored = [s for s in scenarios if s.realized.exists() and not jobs.is_dropped(s)]
            estimation = list(jobs.estimation(plan, scored, backend().workers))
            bar.total = bar.n + 1.000001 * sum(job.effort for job in estimation)
            bar.set_description("Estimates")
            for job, leftovers in _run(estimation, backend(), bar, outcome):
                names = job.dataset, job.model, job.method
                outcome.uncached[names] += leftovers.tables
                outcome.failures += [
                    Failure(*names, job.stage, f"chunk {chunk}: {failure.message}", failure.traceback)
                    for chunk, failure in leftovers.failures
                ]
    return outcome


def _progress(description: str, work: list[Job]) -> tqdm:
    total = 1.000001 * sum(job.effort for job in work)  # tqdm objects if rounding carries it past the total
    return tqdm(desc=description, total=total, bar_format=_BAR, smoothing=0, mininterval=1)


def _run(work: Iterable[Job], backend: Backend, bar: tqdm, outcome: Outcome) -> list[tuple[Job, Any]]:
    longest_first, results = sorted(work, key=lambda job: -job.effort), []
    for index, result in backend.run([job.work for job in longest_first]):
        job = longest_first[index]
        if isinstance(result, JobFailure):
            names = job.dataset, job.model, job.method
            outcome.failures.append(Failure(*names, job.stage, result.message, result.traceback))
        else:
            results.append((job, result))
        outcome.jobs_run += 1
        bar.update(job.effort)
    return results


def _fetch(plan: Plan, outcome: Outcome) -> list[Design]:
    """Download one file at a time, to be polite. Return the designs whose files are all at hand."""
    census, errors, in_a_row = open_census(plan.settings), {}, 0
    for file in dict.fromkeys(file for design in plan.designs for file in design.identity.files):
        downloading = census.download and not census.is_present(*file)
        if downloading and in_a_row >= _FAILED_DOWNLOADS_IN_A_ROW:
            errors[file] = f"Not downloaded, since {in_a_row} downloads in a row had failed."
            continue
        try:
            census.fetch(*file)
            in_a_row = 0 if downloading else in_a_row
        except InputError as error:
            errors[file], in_a_row = str(error), in_a_row + downloading
    ready = []
    for design in plan.designs:
        if problem := next((errors[file] for file in design.identity.files if file in errors), None):
            outcome.failures.append(Failure(design.identity.name, "", "", "download", problem))
        else:
            ready.append(design)
    return ready


def _prepare(plan: Plan, designs: list[Design], backend: Callable[[], Backend], outcome: Outcome) -> None:
    keyed = [(design, plan.cache, dataset_key(design)) for design in designs]
    work = [Job(partial(prepare, *k), 1, "data", k[0].identity.name) for k in keyed if not find_prepared(*k)]
    if work:
        with _progress("Data", work) as bar:
            _run(work, backend(), bar, outcome)
    outcome.prepared = {data.identity.name: data for k in keyed if (data := find_prepared(*k))}
