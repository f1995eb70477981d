"""One run, from settings to report."""

import sys
from collections import defaultdict
from pathlib import Path

from pape.base.atomic import require_writable
from pape.base.names import printable
from pape.errors import InputError
from pape.experiments.backends import importable
from pape.experiments.cache import DamagedEntryError
from pape.experiments.reporting import Run, refuse_overwriting, write_report
from pape.experiments.settings import Settings
from pape.experiments.sweep import dry_run
from pape.experiments.sweep.collecting import collect
from pape.experiments.sweep.manifest import build_manifest
from pape.experiments.sweep.plan import Plan, parse_shard
from pape.experiments.sweep.running import Failure, Outcome, fetch, run_sweep

_LOG = "failures.log"


def run_benchmark(settings: Settings, command: str, study: Path | None = None) -> bool:
    """Return whether something was scored, and nothing failed."""
    with importable(Path.cwd()):
        plan = Plan(settings)
        if not plan.designs:
            print(f"Shard {settings.shard} is empty: there are fewer scenarios than shards.")
            return True
        if settings.dry_run:
            print(dry_run.describe(plan))
            return True
        if settings.download_only:
            return _download(plan)
        folder = Path(settings.output_dir).expanduser()
        folder /= "shard_{}_of_{}".format(*parse_shard(settings.shard)) if settings.shard else ""
        refuse_overwriting(folder, [*plan.inputs(), *filter(None, [study])])
        require_writable(folder, folder=True)
        try:
            outcome, run = _compute(plan, command)
        except DamagedEntryError:
            print(f"Computing {plan.cache.discard_damaged()} damaged cache entries again.", file=sys.stderr)
            outcome, run = _compute(plan, command)
    if not outcome.prepared and all(failure.error.startswith("InputError") for failure in outcome.failures):
        raise InputError(outcome.failures[0].error.removeprefix("InputError: "))
    run.save(folder)
    _report_features(outcome)
    print(write_report(run, folder, cache_dir=plan.cache.folder / "reports"))
    _report_omissions(plan, run)
    work = f"Ran {outcome.jobs_run:,} jobs" if outcome.jobs_run else "Computed nothing"
    print(f"\n{work}. Tables, figures and report.html are in {folder}")
    _report_failures(outcome.failures, folder / _LOG)
    # One shard's datasets may all be too small, in a sweep that is sound.
    if scored_nothing := run.estimates["estimate"].isna().all() and not settings.shard:
        print("Error: The run scored nothing.", file=sys.stderr)
    return not (outcome.failures or scored_nothing)


def _compute(plan: Plan, command: str) -> tuple[Outcome, Run]:
    outcome = run_sweep(plan)
    return outcome, collect(plan, outcome, build_manifest(plan, outcome, command))


def _download(plan: Plan) -> bool:
    outcome = Outcome()
    print(f"The files of {len(fetch(plan, outcome))} of {len(plan.designs)} datasets are on disk.")
    for error in dict.fromkeys(failure.error for failure in outcome.failures):
        print(error, file=sys.stderr)
    return not outcome.failures


def _report_features(outcome: Outcome) -> None:
    for name, data in outcome.prepared.items():
        if data.notes:
            print(printable(" ".join([f"{name} is a {data.problem.name} problem.", *data.notes])), end="\n\n")


def _report_omissions(plan: Plan, run: Run) -> None:
    dropped = run.scenarios[run.scenarios["status"] == "dropped"]
    if len(dropped):
        first = dropped.iloc[0]
        print(
            f"\nDropped {len(dropped):,} of {len(run.scenarios):,} scenarios, all listed in the report.",
            end=" ",
        )
        print(printable(f"The first is {first['model']} on {first['dataset']}. {first['reason']}"))
    skipped = defaultdict(list)
    for each in run.manifest["skipped"]:
        skipped[each["where"], each["reason"]].append(each["method"])
    for (where, reason), methods in skipped.items():
        print(printable(f"Skipped {', '.join(methods)} ({where}). {reason}"))
    if plan.reveals_labels and not any(method.needs.labels for method in plan.methods):
        print("None of the methods uses production's labels. Add tracker to methods.")


def _report_failures(failures: list[Failure], log: Path) -> None:
    log.unlink(missing_ok=True)
    if not failures:
        return
    by_place: dict[str, list[Failure]] = defaultdict(list)
    for failure in sorted(failures):
        by_place[f"{' / '.join(filter(None, failure[:3]))} ({failure.stage})"].append(failure)
    entries = [f"{place}: {first.error}\n{first.traceback}\n" for place, (first, *_) in by_place.items()]
    log.write_text("".join(entries), "utf-8")
    print(f"\nThese failed, and the next run tries them again. Tracebacks are in {log}", file=sys.stderr)
    for place, (first, *others) in by_place.items():
        more = f" (and {len(others)} more)" if others else ""
        print(printable(f"  {place}: {first.error}{more}", keep="\n"), file=sys.stderr)
