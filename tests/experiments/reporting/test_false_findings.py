"""How often are two equally good methods called different? docs/statistics.md quotes these rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from pape.experiments.reporting.analysis.resampling import Bootstrap, holm, papers_test

PAIRS = 6000
MODELS = 2
LEVEL = 0.05
SIMULATION_NOISE = 2.5 * np.sqrt(LEVEL * (1 - LEVEL) / PAIRS)

# Chunks in each dataset, and how much a method's skill varies between datasets. Blocks cannot see that
# variation, and the report says so, hence none where there are under five datasets.
DESIGNS = {
    "1 dataset": ([69], 0),
    "3 datasets": ([69, 20, 12], 0),
    "5 datasets": ([20] * 5, 0.3),
    "9 unequal datasets": ([18, 16, 14, 12, 10, 8, 8, 6, 6], 0.3),
    "60 unequal datasets": ([180 // (rank + 1) + 2 for rank in range(60)], 0.3),
}


def simulate(lengths, skill_spread, methods, seed=0):
    """Losses of methods that are all alike. Errors run on between chunks, and models share most of them."""
    random = np.random.default_rng(seed)

    def drifting(*shape):
        noise = signal.lfilter([0.8], [1, -0.6], random.normal(size=(shape[0] + 10, *shape[1:])), axis=0)
        return noise[10:]

    cases, losses = [], []
    for dataset, length in enumerate(lengths):
        label_noise = 0.6 * random.normal(size=(length, 1, methods // 2)).repeat(2, axis=2)
        own = 0.9 * drifting(length, 1, methods) + 0.4 * drifting(length, MODELS, methods)
        skill = random.lognormal(sigma=skill_spread, size=methods)
        losses.append(np.abs(label_noise + skill * own).reshape(-1, methods))
        cases.append(
            pd.DataFrame({"dataset": dataset, "unit": dataset, "chunk": np.arange(length).repeat(MODELS)})
        )
    cases = pd.concat(cases, ignore_index=True).assign(
        metric="f1", size=2000, condition="", domain="", strength=np.nan
    )
    return cases, pd.DataFrame(np.concatenate(losses))


def p_values(cases, loss, geometric=False):
    found = []
    for methods in loss.columns.to_numpy().reshape(-1, 1000):  # in batches, to save memory
        bootstrap = Bootstrap(cases, loss[methods], geometric)
        found += [bootstrap.change(first, first + 1)[-1] for first in methods[::2]]
    return np.array(found)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_equal_methods_are_called_different_about_five_percent_of_the_time(design):
    cases, loss = simulate(*DESIGNS[design], methods=2 * PAIRS)
    p = p_values(cases, loss)
    one_sided = papers_test(loss.to_numpy()[:, ::2], loss.to_numpy()[:, 1::2])
    over_chunks = np.mean(np.minimum(one_sided, 1 - one_sided) < LEVEL / 2)
    print(f"\n{design}: bootstrap {np.mean(p < LEVEL):.1%}, t-test over chunks {over_chunks:.1%}")

    assert 0.03 < np.mean(p < LEVEL) < LEVEL + SIMULATION_NOISE
    assert over_chunks > 3 * LEVEL


@pytest.mark.parametrize(("lengths", "skill_spread"), [([24] * 2, 0), ([24] * 3, 0.3), ([24] * 13, 0.3)])
def test_the_same_holds_for_the_geometric_mean_of_streams_of_unequal_difficulty(lengths, skill_spread):
    cases, loss = simulate(lengths, skill_spread, methods=2 * PAIRS)
    rate = np.mean(p_values(cases, loss.mul(1.4 ** cases["dataset"], axis=0), geometric=True) < LEVEL)
    print(f"\n{len(lengths)} streams: bootstrap {rate:.1%}")
    assert 0.03 < rate < LEVEL + SIMULATION_NOISE


def test_the_correction_holds_the_rate_for_a_whole_family_of_tests():
    families = p_values(*simulate(*DESIGNS["5 datasets"], methods=2 * PAIRS)).reshape(-1, 8)
    assert np.mean([holm(family).min() < LEVEL for family in families]) < LEVEL + SIMULATION_NOISE * np.sqrt(
        8
    )
    assert np.mean(families.min(axis=1) < LEVEL) > 0.2


@pytest.mark.parametrize("design", ["1 dataset", "60 unequal datasets"])
def test_a_real_difference_is_found_and_its_interval_covers(design):
    cases, loss = simulate(*DESIGNS[design], methods=1000)
    loss.loc[:, ::2] *= 1.6
    bootstrap = Bootstrap(cases, loss)
    _, lower, upper, p = np.transpose([bootstrap.change(first, first + 1) for first in loss.columns[::2]])
    assert np.mean(p < LEVEL) > 0.7
    assert np.mean((lower < 0.6) & (upper > 0.6)) > 0.92
