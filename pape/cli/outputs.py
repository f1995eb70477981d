"""What a command leaves behind: its files, and its exit status."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pape.base.atomic import require_writable
from pape.base.spreadsheet import escape_formula
from pape.errors import InputError
from pape.monitoring.output import terminal
from pape.monitoring.output.export import check_output, write_outputs
from pape.monitoring.output.phrases import count
from pape.tables.sources import files_of

CONDITION_STATUS = 3
_ESCAPED_IDS = (
    "Ids that a spreadsheet would run as formulas got a leading apostrophe: {:,}. pape {} takes them so. "
    "To join them with your own rows, write a .parquet file."
)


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


def hand_over_ids(chosen: pd.DataFrame, paths: list[Path], command: str, why_none: str) -> None:
    """Write or print the rows to be labelled. `command` takes their labels."""
    is_text = not paths or any(path.suffix.lower() in (".csv", ".tsv") for path in paths)
    if is_text and (escaped := sum(escape_formula(key) != key for key in chosen.iloc[:, 0])):
        print(_ESCAPED_IDS.format(escaped, command), file=sys.stderr)
    if not paths:
        terminal.print_csv(chosen)
        if chosen.empty:
            print(f"Chose no rows: {why_none}", file=sys.stderr)
        return
    write_outputs(chosen, paths)
    confirm(paths)
    advice = f"Add the label's column, and give the file to pape {command} --labels."
    terminal.print_lines(
        [f"Chose {count(len(chosen), 'row')}. {advice if len(chosen) else why_none.capitalize()}"]
    )


def exit_status(reasons: Mapping[str, Sequence[str]], asked: Collection[str]) -> int:
    """`reasons` say why each condition of --fail-on holds. One that does not has none."""
    met = [f"Failing on {name}: {found[0]}" for name, found in reasons.items() if found and name in asked]
    terminal.print_lines(met)
    return CONDITION_STATUS if met else 0
