"""What a method asks of whoever runs it, declared once."""

from dataclasses import dataclass
from typing import Any

from pape.estimators.duck_typing import asks_for

PROBLEMS = ("binary", "multiclass", "regression")
CLASSIFIERS = ("binary", "multiclass")


@dataclass(frozen=True, kw_only=True)
class Needs:
    problems: tuple[str, ...] = PROBLEMS
    """Those that it can estimate."""
    features: bool = False
    model: bool = False
    """The monitored model itself, as `fit`'s argument `model`."""
    labels: bool = False
    """Production's labels, or any other state: it is run in order, by `add`, `label` and `estimate`."""
    time_order: bool = False
    """It takes the reference's order for time, so it gets rows that have no time in random order."""
    weights: bool = False
    """A density ratio that may be shared with other methods, as `estimate`'s argument `weights`."""
    truth: bool = False
    """More than any label policy reveals: it is an oracle."""
    effort: float = 0.15
    """Rough CPU seconds a chunk, for a million reference rows. It only orders the work."""


def needs_of(method: Any) -> Needs:
    """The `needs` of a method's class or instance or, where it declares none, what its calls imply."""
    if isinstance(declared := getattr(method, "needs", None), Needs):
        return declared
    factory = method if isinstance(method, type) else type(method)
    implied = ("binary",) if not asks_for(factory, "problem") else PROBLEMS
    return Needs(
        problems=tuple(getattr(method, "problems", implied)),
        features=True,
        model=asks_for(factory.fit, "model"),  # type: ignore[attr-defined]
        labels=hasattr(method, "add"),
        time_order=hasattr(method, "add"),
        weights=asks_for(factory.estimate, "weights"),  # type: ignore[attr-defined]
    )
