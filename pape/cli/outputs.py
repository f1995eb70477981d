"""What a command leaves behind: its files, and its exit status."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pape.base.atomic import require_writable
from pape.errors import InputError
from pape.monitoring.output import terminal
from pape.monitoring.output.export import check_output
from pape.tables.sources import files_of

CONDITION_STATUS = 3


def check_outputs(outputs: list[Path], suffixes: Collection[str], sources: Iterable[Any]) -> None:
    """Before the work, so that none is wasted."""
    inputs = [file for source in sources for file in files_of(source) if file.exists()] if outputs else []
    for path in outputs:
        check_output(path, suffixes)
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input, and would be overwritten. Give --output another name.")
        require_writable(path)


def confirm(paths: list[Path]) -> None:
    terminal.print_lines(f"Wrote {path}" for path in paths)


def exit_status(reasons: Mapping[str, Sequence[str]], asked: Collection[str]) -> int:
    """`reasons` say why each condition of --fail-on holds. One that does not has none."""
    met = [f"Failing on {name}: {found[0]}" for name, found in reasons.items() if found and name in asked]
    terminal.print_lines(met)
    return CONDITION_STATUS if met else 0
