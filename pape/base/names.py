"""Finding what the user meant by a name, and quoting names back."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any


def fold(text: str) -> str:
    """The form in which spellings that differ only in case, outer spaces or Unicode composition are equal."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def spelling(value: Any) -> str:
    """One text for a value, however it is stored: 1, 1.0, "1" and "1.0" are all "1"."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    text = str(value)
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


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
