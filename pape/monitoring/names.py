"""Finding what the user meant by a name, and quoting names back."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def fold(text: str) -> str:
    """The form in which spellings that differ only in case, outer spaces or Unicode composition are equal."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def quoted(names: Iterable[Any], most: int = 8) -> str:
    shown = [repr(name if len(name) <= 60 else name[:57] + "...") for name in map(str, names)]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def nearest(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped name. Empty if none is near."""
    by_fold = {fold(choice): choice for choice in choices}
    matches = difflib.get_close_matches(fold(name), by_fold, n=3)
    return f"Did you mean {' or '.join(repr(by_fold[match]) for match in matches)}?" if matches else ""


def suggestion(name: str, choices: Sequence[str]) -> str:
    return nearest(name, choices) or f"The choices are {quoted(choices, most=30)}."
