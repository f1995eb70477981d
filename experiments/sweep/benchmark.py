"""One run, from settings to report."""

import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd

from pape.experiments.backends import BACKENDS, importable
from pape.experiments.reporting import write_report
from pape.experiments.settings import Settings, chosen
from pape.experiments.sweep import dry_run
from pape.experiments.sweep.collecting import collect
from pape.experiments.sweep.manifest import build_manifest
from pape.experiments.sweep.plan import Plan
from pape.experiments.sweep.running import Failure, Outcome, run_sweep


def run_benchmark(settings: Settings, command: str) -> bool:
    """Return whether nothing failed."""
    chosen("backend", [settings.backend], BACKENDS)
    with importable(Path.cwd()):
        plan = Plan(settings)
        if settings.dry_run:
            print(dry_run.describe(plan))
            return True
        folder = Path(settings.output_dir).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        outcome = run_sweep(plan)
        run = collect(plan, outcome, build_manifest(plan, outcome, command))
    run.save(folder)
    if "table" in settings.designs:
        _report_features(outcome)
    print(write_report(run, folder))
    _report_dropped(run.scenarios)
    work = f"Ran {outcome.jobs_run:,} jobs" if outcome.jobs_run else "Computed nothing"
    print(f"\n{work}. Tables, figures and report.html are in {folder}")
    _report_failures(outcome.failures, folder / "failures.log")
    return not outcome.failures


def _report_features(outcome: Outcome) -> None:
    for name, prepared in outcome.prepared.items():
        data = prepared.load()
        numeric = [column for column in data.features if column not in data.categorical]
        print(f"Features of {name}. Numeric: {numeric}. Categorical: {data.categorical}.\n")


def _report_dropped(scenarios: pd.DataFrame) -> None:
    dropped = scenarios[scenarios["status"] == "dropped"]
    if len(dropped):
        first = dropped.iloc[0]
        print(
            f"\nDropped {len(dropped):,} of {len(scenarios):,} scenarios, all listed in the report. "
            f"The first is {first['model']} on {first['dataset']}. {first['reason']}"
        )


def _report_failures(failures: list[Failure], log: Path) -> None:
    log.unlink(missing_ok=True)
    if not failures:
        return
    by_place: dict[str, list[Failure]] = defaultdict(list)
    for failure in sorted(failures):
        by_place[f"{' / '.join(filter(None, failure[:3]))} ({failure.stage})"].append(failure)
    log.write_text(
        "".join(f"{place}: {fs[0].error}\n{fs[0].traceback}\n" for place, fs in by_place.items()), "utf-8"
    )
    print(f"\nThese failed, and the next run tries them again. Tracebacks are in {log}", file=sys.stderr)
    for place, (first, *others) in by_place.items():
        print(f"  {place}: {first.error}" + (f" (and {len(others)} more)" if others else ""), file=sys.stderr)
