"""A method as a job gets it: what to build, and what to give it."""

import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

from pape.estimators.duck_typing import asks_for
from pape.estimators.needs import Needs
from pape.experiments.targets import instantiate
from pape.metrics.definitions import Metric
from pape.problems.problem import Problem


@dataclass(frozen=True)
class Entrant:
    key: str
    label: str
    origin: str
    target: str
    settings: dict[str, Any]
    confidence: float | None
    fingerprint: str
    needs: Needs
    density_ratio: Any
    """The model of the shared weights that it gets, or None."""

    @property
    def factory(self) -> Any:
        return pkgutil.resolve_name(self.target)

    @property
    def is_builtin(self) -> bool:
        return self.factory.__module__.partition(".")[0] == "pape"

    @property
    def declares_needs(self) -> bool:
        """True of pape's estimators and their subclasses."""
        return isinstance(getattr(self.factory, "needs", None), Needs)

    @property
    def chooses(self) -> bool:
        """Whether it has a way of its own to choose the rows to label."""
        return getattr(self.factory, "chooses", hasattr(self.factory, "choose"))

    def supports(self, metric: Metric) -> bool:
        return not (self.declares_needs and hasattr(self.factory, "supports")) or self.factory.supports(
            metric
        )

    def build(self, problem: Problem, metrics: list[Metric], categorical: list[str], seed: int) -> Any:
        offered = {"metrics": [metric.name for metric in metrics], "problem": problem.name} | problem.settings
        offered |= {"categorical": categorical, "random_state": seed}
        if self.declares_needs:
            # Diagnostics depend on the features alone, so the harness makes them once for all methods.
            offered |= {"metrics": metrics, "confidence": self.confidence, "diagnostics": False}
        asked = {name: value for name, value in offered.items() if self._takes(name)}
        return self.factory(**asked | instantiate(self.settings))

    def _takes(self, name: str) -> bool:
        """A subclass of ours that has `**settings` hands them on to its base."""
        for cls in self.factory.__mro__[:-1]:
            if asks_for(cls, name):
                return True
            if not (self.declares_needs and takes_any_keyword(cls)):
                break
        return False


def takes_any_keyword(factory: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(factory).parameters.values())
