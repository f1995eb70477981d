"""Tasks written out in config, as comparisons of columns with numbers. None of the text is run as code."""

import operator
import re
from dataclasses import dataclass
from typing import Self

import folktables
import pandas as pd

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_NUMBER = r"-?\d+(?:\.\d+)?"
_COMPARISON = re.compile(rf"(\w+)\s*({'|'.join(_COMPARISONS)})\s*({_NUMBER})")
_MEMBERSHIP = re.compile(rf"(\w+)\s+(in|not in)\s*[\[(]\s*({_NUMBER}(?:\s*,\s*{_NUMBER})*)\s*[\])]")


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    values: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _COMPARISON.fullmatch(text.strip()) or _MEMBERSHIP.fullmatch(text.strip())
        if not match:
            raise ValueError(
                f"{text!r} is not a condition such as 'AGEP > 16' or 'ESR in [1, 2]'. "
                f"The operators are {', '.join(_COMPARISONS)}, in and not in."
            )
        return cls(match[1].upper(), match[2], tuple(map(float, match[3].split(","))))

    def holds(self, column: pd.Series) -> pd.Series:
        """A blank meets no condition, not even a negative one."""
        if self.operator in _COMPARISONS:
            return _COMPARISONS[self.operator](column, self.values[0]) & column.notna()
        return (column.isin(self.values) == (self.operator == "in")) & column.notna()


@dataclass(frozen=True)
class DeclaredProblem:
    features: tuple[str, ...]
    rule: Condition
    filters: tuple[Condition, ...]

    def problem(self) -> folktables.BasicProblem:
        return folktables.BasicProblem(
            list(self.features), self.rule.column, self.rule.holds, preprocess=self._filter
        )

    def _filter(self, people: pd.DataFrame) -> pd.DataFrame:
        for condition in self.filters:
            people = people[condition.holds(people[condition.column])]
        return people
