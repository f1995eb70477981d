"""The families of monitored models, and what each needs. Reading this imports none of them."""

from importlib.util import find_spec
from typing import Any, NamedTuple

from pape.errors import InputError
from pape.estimators.needs import CLASSIFIERS, PROBLEMS

_HERE = "pape.experiments.models"
_TREES_AT_ONCE = 10  # A hundred full-depth trees on California would take 2 GB.


class ModelKind(NamedTuple):
    family: str
    problems: tuple[str, ...] = PROBLEMS
    extra: str = ""
    """The extra of pape that installs its `packages`."""
    packages: tuple[str, ...] = ()
    takes_device: bool = False
    """Whether it can be trained on a GPU."""
    is_forest: bool = False
    """Whether workers can share its `tree_batches`."""

    @property
    def install_advice(self) -> str:
        """What must be installed first, as a sentence."""
        missing = [package for package in self.packages if not find_spec(package)]
        return f'It needs {missing[0]}. Install that with: pip install ".[{self.extra}]"' if missing else ""


OWN = ModelKind(f"{_HERE}.own:family")
MODEL_KINDS = {
    "logistic_regression": ModelKind(f"{_HERE}.linear:published", CLASSIFIERS),
    "linear": ModelKind(f"{_HERE}.linear:standardised"),
    "random_forest": ModelKind(f"{_HERE}.random_forest:family", is_forest=True),
    "lightgbm": ModelKind(f"{_HERE}.lightgbm:family"),
    "xgboost": ModelKind(f"{_HERE}.xgboost:family", extra="xgboost", packages=("xgboost",)),
    "ft_transformer": ModelKind(
        f"{_HERE}.ft_transformer:family", ("binary",), "torch", ("torch",), takes_device=True
    ),
}


def default_models(problem: str) -> list[str]:
    linear = "logistic_regression" if problem == "binary" else "linear"
    return [linear, "random_forest", "lightgbm", "xgboost"]


def tree_batches(settings: dict[str, Any]) -> list[range]:
    n_trees = settings.get("n_estimators", 100)
    if not isinstance(n_trees, int) or n_trees < 1:
        raise InputError(f"A forest's n_estimators must be a whole number from 1 up, not {n_trees!r}.")
    return [range(n_trees)[first : first + _TREES_AT_ONCE] for first in range(0, n_trees, _TREES_AT_ONCE)]
