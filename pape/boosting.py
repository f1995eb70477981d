"""Every call to LightGBM. It is imported late, so that the rest works where it fails to load."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pape.errors import MissingDependencyError
from pape.rows import Bools, Floats

if TYPE_CHECKING:
    from pape.forest import Forest

# Results must not depend on the number of threads, nor on LightGBM's timing of its two layouts.
_REPEATABLE = {"verbosity": -1, "deterministic": True, "force_row_wise": True, "num_threads": 1, "seed": 0}


def load_lightgbm() -> ModuleType:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise MissingDependencyError(
            f"LightGBM failed to load ({error}). Install it with `pip install lightgbm`; it also needs OpenMP: "
            "`brew install libomp` on macOS, `apt install libgomp1` on Debian. CBPE works without it."
        ) from error
    return lightgbm


def train(
    features: Floats,
    target: Floats | Bools,
    objective: str = "binary",
    rounds: int = 100,
    *,
    categorical: Bools | None = None,
    weights: Floats | None = None,
    offset: Floats | None = None,
    **parameters: Any,
) -> "Forest":
    """Boost with LightGBM's defaults, except for `parameters`. The forest's output leaves out `offset`."""
    from pape.forest import Forest

    lightgbm = load_lightgbm()
    parameters = {**_REPEATABLE, "objective": objective, **parameters}
    columns = [] if categorical is None else np.flatnonzero(categorical).tolist()
    rows = lightgbm.Dataset(
        features, target, weight=weights, init_score=offset, categorical_feature=columns, params=parameters
    )
    booster = lightgbm.Booster(parameters, rows)
    for _ in range(rounds):
        if booster.update():
            break
    return Forest.parse(booster.model_to_string())


def boost_steps(rates: Floats, weights: np.ndarray, min_leaf_weight: float) -> Floats:
    """Default least-squares boosting of `rates` on their positions."""
    position = np.arange(len(rates), dtype=float)[:, None]
    one_row_a_bin: dict[str, Any] = {"min_data_in_bin": 1, "min_data_in_leaf": 0, "max_bin": len(rates) + 2}
    forest = train(
        position, rates, "l2", weights=weights, min_sum_hessian_in_leaf=min_leaf_weight, **one_row_a_bin
    )
    return forest.predict(position)
