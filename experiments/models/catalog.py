"""The families of monitored models, and what each needs. Reading this imports none of them."""

from importlib.util import find_spec
from typing import NamedTuple

from pape.estimators.needs import CLASSIFIERS, PROBLEMS

_HERE = "pape.experiments.models"


class ModelKind(NamedTuple):
    family: str
    problems: tuple[str, ...] = PROBLEMS
    effort: float = 60
    """Rough CPU seconds for a million rows."""
    extra: str = ""
    """The extra of pape that installs its `packages`."""
    packages: tuple[str, ...] = ()

    @property
    def install_advice(self) -> str:
        """What must be installed first, as a sentence."""
        missing = [package for package in self.packages if not find_spec(package)]
        return f'It needs {missing[0]}. Install that with: pip install ".[{self.extra}]"' if missing else ""


OWN = ModelKind(f"{_HERE}.own:family")
MODEL_KINDS = {
    "logistic_regression": ModelKind(f"{_HERE}.linear:published", CLASSIFIERS, effort=10),
    "linear": ModelKind(f"{_HERE}.linear:standardised", effort=10),
    "random_forest": ModelKind(f"{_HERE}.random_forest:family", effort=100),
    "lightgbm": ModelKind(f"{_HERE}.lightgbm:family", effort=10),
    "xgboost": ModelKind(f"{_HERE}.xgboost:family", effort=10, extra="xgboost", packages=("xgboost",)),
    "ft_transformer": ModelKind(
        f"{_HERE}.ft_transformer:family", ("binary",), 5000, "torch", ("torch", "rtdl_revisiting_models")
    ),
}


def default_models(problem: str) -> list[str]:
    linear = "logistic_regression" if problem == "binary" else "linear"
    return [linear, "random_forest", "lightgbm", "xgboost"]
