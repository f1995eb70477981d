"""Copies of users' scikit-learn models."""

from typing import Any


def seeded_copy(model: Any, seed: int = 0) -> Any:
    """An unfitted copy, in which every `random_state` that was left unset, at any depth, is `seed`."""
    from sklearn.base import clone

    copy = clone(model, safe=False)
    parameters = copy.get_params() if hasattr(copy, "get_params") else {}
    unset = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
    return copy.set_params(**dict.fromkeys(unset, seed)) if unset else copy
