"""The label policy that an estimate was made under, as a report names it."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pape.experiments.reporting.run_format import POLICY


@dataclass(frozen=True)
class Policy:
    budget: int = 0
    delay: int | None = None
    choice: str = "random"

    @property
    def name(self) -> str:
        """
        >>> [policy.name for policy in (Policy(), Policy(25), Policy(25, choice="method"), Policy(delay=3))]
        ['none', '25 random', '25 chosen', '3 late']
        """
        audit = [f"{self.budget} {'random' if self.choice == 'random' else 'chosen'}"] if self.budget else []
        late = [] if self.delay is None else [f"{self.delay} late"]
        return " + ".join(audit + late) or "none"

    @property
    def setting(self) -> str:
        """As `labels.policies` spells it: random25+late3."""
        return re.sub(r"(\d+) (\w+)", r"\2\1", self.name).replace(" ", "")

    @property
    def order(self) -> tuple[int, int, bool]:
        return -1 if self.delay is None else self.delay, self.budget, self.choice != "random"

    def key(self, method: str) -> str:
        """What tells a method under this policy from the same method under another."""
        return method if self == NO_LABELS else f"{method} with {self.name}"


NO_LABELS = Policy()


def entries_of(table: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, Policy]]]:
    """The distinct pairs of method and policy in a table, and the number of each row's pair."""
    groups = table.groupby(["method", *POLICY], dropna=False, sort=False)
    numbers = groups.ngroup().to_numpy()
    firsts = table.iloc[np.unique(numbers, return_index=True)[1]][["method", *POLICY]]
    return numbers, [
        (method, Policy(budget, None if math.isnan(delay) else int(delay), choice))
        for method, budget, delay, choice in firsts.itertuples(index=False)
    ]
