"""The command line of `run.py` and `pape-bench`."""

import argparse
import atexit
import gc
import re
import shlex
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from pape.base.importing import importing
from pape.base.names import printable
from pape.errors import InputError, MissingDependencyError
from pape.experiments import config

_USAGE_ERROR = 2
_INTERRUPTED = 130
_HYDRA_FILE_FLAGS = ["--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn"]


def _manual() -> str:
    experiments = "\n".join(f"  {name:<17}{purpose}" for name, purpose in config.experiments().items())
    defaults = config.load([])
    methods = textwrap.fill(", ".join(defaults.method), 100, initial_indent="  ", subsequent_indent="  ")
    return (
        f"\nexperiments (experiment=NAME; the default is quick):\n{experiments}\n\n"
        f"methods (or your own, as my_module.MyMethod; settings as method.NAME.SETTING=VALUE):\n{methods}\n\n"
        f"models (or your own, as my_module.MyModel; settings as model.NAME.SETTING=VALUE):\n"
        f"  {', '.join(defaults.model)}\n\n"
        f"keys and their defaults:\n{textwrap.indent(config.documented_keys(), '  ')}"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Compare performance estimators on real and synthetic data.", add_help=False
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as methods=[cbpe,pape]")
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument("-m", "--multirun", action="store_true", help="one run for each of KEY=a,b,c")
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML settings; KEY=VALUE overrides them")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved settings and stop")
    parser.add_argument(*_HYDRA_FILE_FLAGS, dest="hydra_file", help=argparse.SUPPRESS)
    return parser


def _run(overrides: list[str], swept: list[str], study: Path | None, show_only: bool) -> bool:
    settings = config.load(overrides, study)
    if swept:
        folder = re.sub(r"[^\w=.,+-]", "_", ",".join(override.lstrip("+") for override in swept))
        settings.output_dir = str(Path(settings.output_dir, folder))
    if show_only:
        print(config.as_yaml(settings))
        return True
    if swept:
        print(f"\n# {' '.join(swept)}", flush=True)
    with importing():  # Late, so that a mistake in the settings is answered at once.
        from pape.experiments.sweep.benchmark import run_benchmark

    program = "python run.py" if Path(sys.argv[0]).name == "run.py" else "pape-bench"
    arguments = shlex.join([*(["--config", str(study)] if study else []), *overrides])
    return run_benchmark(settings, f"{program} {arguments}".strip(), study)


def main(arguments: Sequence[str] | None = None) -> int:
    # Python would spend a third of a second collecting what the exit frees anyway.
    atexit.register(gc.freeze)
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.help:
        print(parser.format_help() + _manual())
        return 0
    try:
        if options.hydra_file:
            raise InputError(
                "Give your settings as one YAML file, with --config FILE. It may name an experiment."
            )
        runs = list(config.sweep(options.overrides)) if options.multirun else [(options.overrides, [])]
        for overrides, _ in runs[1:]:
            config.load(overrides, options.config)  # A mistake in the last run should not wait for the first.
        succeeded = [_run(overrides, swept, options.config, bool(options.cfg)) for overrides, swept in runs]
        if len(runs) > 1 and not options.cfg:
            print("\nTo compare the runs: pape-report FOLDER --merge-into NEW_FOLDER")
    except (InputError, MissingDependencyError, OSError) as error:
        print(printable(f"Error: {error}", keep="\n"), file=sys.stderr)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to resume.", file=sys.stderr)
        return _INTERRUPTED
    return 0 if all(succeeded) else 1
