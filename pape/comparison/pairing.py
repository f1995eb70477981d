"""Reading two models' outputs, which may come before any label has shown the classes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from pape.base.names import as_text, quoted
from pape.errors import InputError
from pape.problems import class_names, inputs
from pape.problems.binary import Binary
from pape.problems.detection import detect_problem
from pape.problems.problem import Problem

_UNNAMED = "the other class"


def require_same_rows(old: Any, new: Any, what: str = "old_scores and new_scores") -> None:
    if np.ndim(old) == 0 or np.ndim(new) == 0 or len(old) != len(new):
        counts = " and ".join(f"{len(one):,}" if np.ndim(one) else "no" for one in (old, new))
        raise InputError(f"{what} must be for the same rows, but have {counts} rows.")
    if all(isinstance(one, pd.Series | pd.DataFrame) for one in (old, new)) and not old.index.equals(
        new.index
    ):
        raise InputError(
            f"{what} have different indexes, so they may not be for the same rows. Put them in one order. "
            "If they are in one order already, pass arrays."
        )


def pair_problems(
    scores: Sequence[Any],
    thresholds: Sequence[float | None],
    classes: Any,
    positive_label: Any,
    **settings: Any,
) -> list[Problem]:
    """One for each model. They code the classes alike."""
    if settings["problem"] and str(settings["problem"]).strip().lower() == "regression":
        given = {"classes": classes, "positive_label": positive_label}
        return [
            detect_problem([0], one, threshold=cut, **given, **settings)
            for one, cut in zip(scores, thresholds, strict=True)
        ]
    widths = [max(2, np.shape(one)[1]) if np.ndim(one) == 2 else 2 for one in scores]
    if widths[0] != widths[1]:
        raise InputError(
            f"The old model has {widths[0]} classes and the new one {widths[1]}. They need the same."
        )
    names = classes if classes is not None else _implied_classes(scores, widths[0], positive_label)
    is_named = classes is not None or widths[0] > 2
    old, new = (
        detect_problem(
            list(names) if pd.api.types.is_list_like(names) else [0, 1],
            one,
            classes=names if is_named else None,
            positive_label=positive_label,
            threshold=cut,
            name="classes",
            **settings,
        )
        for one, cut in zip(scores, thresholds, strict=True)
    )
    return [old, new]


def _implied_classes(scores: Sequence[Any], width: int, positive_label: Any) -> list[str]:
    if width == 2:
        positive = "1" if positive_label is None else as_text(positive_label).strip().casefold()
        return ["0", "1"] if positive in ("0", "1") else [_UNNAMED, positive]
    named = [_without_common_parts(columns) for one in scores if (columns := inputs.column_names(one))]
    if len(named) == 2 and None in class_names.class_indices(*named):
        raise InputError(
            f"The old model's classes are {quoted(named[0])}, but the new one's are {quoted(named[1])}. "
            "They need the same."
        )
    return named[0] if named else list(map(str, range(width)))


def _without_common_parts(columns: list[str]) -> list[str]:
    """Less a prefix or suffix that all have, and that a sign such as "_" parts from the rest. p0, p1... are 0, 1..."""
    numbers = [re.sub(r"^\D+", "", name) for name in columns]
    if set(numbers) == set(map(str, range(len(columns)))):
        return numbers
    ends = []
    for names in (columns, [name[::-1] for name in columns]):
        shared = commonprefix(names)  # noqa: RUF071 - these are no paths
        ends.append(
            max((place + 1 for place, letter in enumerate(shared) if not letter.isalnum()), default=0)
        )
    return [name[ends[0] : len(name) - ends[1]] for name in columns]


def with_negative_class(problem: Problem, y: Any) -> Problem:
    """Where only the positive class was named, the first other label names the negative one."""
    if not isinstance(problem, Binary):
        return problem
    words = [word.casefold() for word in inputs.factorize_labels(y, "y")[1]]
    if problem.classes == ("0", "1") and words:
        return _as_spelled(problem, words)
    if problem.classes[0] != _UNNAMED:
        return problem
    negative = next((word for word in words if word != problem.classes[1]), _UNNAMED)
    return replace(problem, classes=(negative, problem.classes[1]))


def _as_spelled(problem: Binary, words: list[str]) -> Binary:
    """Without `positive_label`, labels may be 0 and 1, or -1 and 1, or words for those."""
    spelled = replace(problem, classes=("-1", "1")) if "-1" in words and "0" not in words else problem
    try:
        spelled.read_labels(words)
    except InputError:
        raise InputError(
            f"The labels hold {quoted(words)}. Name the class that the scores are the probability of, with "
            "positive_label= or --positive-label."
        ) from None
    return spelled
