"""One run, from settings to report."""

import sys
from collections import defaultdict
from pathlib import Path

from pape.experiments import dry_run
from pape.experiments.backends import BACKENDS, importable
from pape.experiments.collecting import collect
from pape.experiments.manifest import build_manifest
from pape.experiments.plan import Plan
from pape.experiments.reporting import write_report
from pape.experiments.settings import Settings, chosen
from pape.experiments.sweep import Failure, run_sweep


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
    print(write_report(run, folder))
    work = f"Ran {outcome.jobs_run:,} jobs" if outcome.jobs_run else "Computed nothing"
    print(f"\n{work}. Tables, figures and report.html are in {folder}")
    _report_failures(outcome.failures, folder / "failures.log")
    return not outcome.failures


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
