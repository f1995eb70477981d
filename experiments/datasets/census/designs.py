"""Which census datasets a run's settings ask for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from pape.errors import InputError
from pape.experiments.datasets.census import STATES, TASKS, Census, resolve_task
from pape.experiments.datasets.census.covariate_shift import CovariateShift
from pape.experiments.datasets.census.cross_state import CrossState
from pape.experiments.datasets.census.people import SHIPPED_STATE, SHIPPED_TASK, People
from pape.experiments.datasets.census.years import OverYears
from pape.experiments.datasets.dataset import Design, shuffle_seed
from pape.experiments.fingerprints import seed_for
from pape.experiments.settings import Settings, chosen


def _open_census(settings: Settings) -> Census:
    data_dir, cache_dir = (
        Path(path).expanduser().resolve() for path in (settings.data_dir, settings.cache_dir)
    )
    return Census(data_dir, cache_dir, settings.census.mirror, settings.census.download)


def _states(codes: list[str]) -> list[str]:
    codes = [code.upper() for code in codes]
    return list(STATES) if codes == ["ALL"] else chosen("state", codes, STATES)


def _people(settings: Settings, states: list[str]) -> list[People]:
    only_shipped = settings.census.use_shipped and states == [SHIPPED_STATE]
    keys = settings.tasks or ([SHIPPED_TASK] if only_shipped else list(TASKS))
    return [
        People(
            resolve_task(key, settings.custom_tasks),
            _open_census(settings),
            settings.census.use_shipped,
            settings.group_quarters,
        )
        for key in chosen("task", keys, [*TASKS, *settings.custom_tasks])
    ]


def _years(settings: Settings) -> Iterator[Design]:
    states = _states(settings.states)
    for people, state in product(_people(settings, states), states):
        shuffle = shuffle_seed(settings, people.task.key, state)
        yield OverYears(people, state, settings.years, settings.chunks, shuffle)


def _massachusetts(settings: Settings) -> Iterator[Design]:
    return _years(replace(settings, states=[SHIPPED_STATE], tasks=[SHIPPED_TASK]))


def _covariate_shift(settings: Settings) -> Iterator[Design]:
    states = sorted(_states(settings.states))
    for people, repeat in product(_people(settings, states), range(settings.draws.repeats)):
        seed = seed_for(settings.seed, "covariate_shift", people.task.key, repeat)
        yield CovariateShift(people, states, settings.draws, settings.chunks.sizes, repeat, seed)


def _cross_state(settings: Settings) -> Iterator[Design]:
    sources, targets = _states(settings.source_states), _states(settings.target_states)
    if not sources or not targets or set(sources) & set(targets):
        raise InputError("source_states and target_states must each list a state, and share none.")
    for people in _people(settings, sources + targets):
        seed, shuffle = seed_for(settings.seed, people.task.key), shuffle_seed(settings, people.task.key)
        yield CrossState(people, sources, targets, settings.draws.year, settings.chunks, seed, shuffle)


DESIGNS: dict[str, Callable[[Settings], Iterator[Design]]] = {
    "years": _years,
    "massachusetts": _massachusetts,
    "covariate_shift": _covariate_shift,
    "cross_state": _cross_state,
}
