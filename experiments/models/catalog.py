"""The families of monitored models, and what each needs. Reading this imports none of them."""

from importlib.util import find_spec
from typing import NamedTuple

from pape.estimators.needs import CLASSIFIERS, PROBLEMS

_HERE = "pape.experiments.models"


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
