"""The `pape-report` command."""

import argparse
import sys
from pathlib import Path

from pape.errors import InputError
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.merge import merge_runs
from pape.experiments.reporting.method_tables import leaderboard_table, main_table
from pape.experiments.reporting.report import write_report
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import MANIFEST


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        folders = list(dict.fromkeys(run for folder in options.folders for run in _runs_in(folder)))
        if options.compare:
            findings = Findings(_merged(folders))
            print(main_table(findings).to_text(), leaderboard_table(findings).to_text(), sep="\n\n")
        elif options.merge_into:
            _merge(folders, options.merge_into)
        else:
            return _rebuild(folders)
    except (InputError, OSError) as error:
        print(f"pape-report: {error}", file=sys.stderr)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pape-report",
        description="Rebuild the tables, figures and report.html of stored runs, or compare runs. "
        "No estimate is recomputed.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of runs")
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--compare", action="store_true", help="rank the runs' methods together; write nothing"
    )
    action.add_argument(
        "--merge-into", type=Path, metavar="NEW_FOLDER", help="store them as one run, with a report"
    )
    return parser


def _runs_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the output_dir of a run.")
    if (folder / MANIFEST).is_file():
        return [folder]
    runs = sorted(
        path.parent for path in folder.rglob(MANIFEST) if path.with_name("estimates.parquet").exists()
    )
    if not runs:
        raise InputError(f"There is no finished run in or under {folder}. Give the output_dir of a run.")
    return runs


def _rebuild(folders: list[Path]) -> int:
    """One unreadable run does not stop the others."""
    status = 0
    for folder in folders:
        try:
            _report(Run.load(folder), folder)
        except (InputError, OSError) as error:
            print(f"pape-report: skipped {folder}. {error}", file=sys.stderr)
            status = 2
    return status


def _merged(folders: list[Path]) -> Run:
    if len(folders) < 2:
        raise InputError("Give at least two runs to compare or merge.")
    return merge_runs({str(folder): Run.load(folder) for folder in folders})


def _merge(folders: list[Path], destination: Path) -> None:
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise InputError(f"{destination} already exists. Merge into a new or empty folder.")
    run = _merged(folders)
    run.save(destination)
    _report(run, destination)


def _report(run: Run, folder: Path) -> None:
    print(f"{write_report(run, folder)}\nReport: {folder / 'report.html'}\n")
