"""One share of a sweep, for a job array."""

import re

from pape.errors import InputError


def parse_shard(shard: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"shard must read like 3/50, the third of fifty, counting from 1; not {shard!r}.")
    return int(found[1]), int(found[2])


def share_of(models: dict[str, list[str]], shard: str | None) -> dict[str, list[str]]:
    """Deal out whole datasets, whose models share the weights; or scenarios, if there are too few datasets."""
    number, count = parse_shard(shard or "1/1")
    if len(models) >= count:
        return dict(list(models.items())[number - 1 :: count])
    dealt = [(dataset, model) for dataset in models for model in models[dataset]][number - 1 :: count]
    return {dataset: [model for own, model in dealt if own == dataset] for dataset, _ in dealt}
