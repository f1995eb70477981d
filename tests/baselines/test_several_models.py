from itertools import combinations

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from pape import InputError
from pape.baselines import AgreementOnTheLine, Disagreement


def ensemble(count, signal, seed):
    """Labels, and four models of different skill whose errors are correlated."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    shared = rng.normal(size=count)
    margins = [
        (2 * y - 1) * signal * skill + 0.5 * shared + rng.normal(size=count) for skill in (1, 0.8, 1.3, 1.6)
    ]
    own, *others = ndtr(margins)
    return y, own, dict(zip("abc", others, strict=True))


def test_disagreement_is_the_mean_share_of_rows_on_which_another_model_agrees():
    y, own, others = ensemble(200, 1, 0)
    method = Disagreement().fit(None, y, own, other_scores={"a": others["a"], "b": others["b"]})
    chunk = np.tile([0.9, 0.8, 0.2, 0.1], 5)
    result = method.estimate(None, chunk, other_scores={"b": chunk, "a": np.tile([0.6, 0.4, 0.6, 0.4], 5)})
    assert result["accuracy"].value == 0.75


def test_with_three_models_the_line_has_a_closed_form():
    (y, *before), (_, *after) = ensemble(2_000, 1.2, 0), ensemble(2_000, 0.7, 1)
    old, new = ([side[0] > 0.5, side[1]["a"] > 0.5, side[1]["b"] > 0.5] for side in (before, after))
    pairs = [(0, 1), (0, 2), (1, 2)]
    x, z = (ndtri([np.mean(side[i] == side[j]) for i, j in pairs]) for side in (old, new))
    slope = np.cov(x, z)[0, 1] / x.var(ddof=1)
    signs = np.array([1, 1, -1])
    expected = ndtr(signs @ (z - slope * x) + slope * ndtri(np.mean(old[0] == y)))
    method = AgreementOnTheLine().fit(None, y, before[0], other_scores={key: before[1][key] for key in "ab"})
    found = method.estimate(None, after[0], other_scores={key: after[1][key] for key in "ab"})
    assert found["accuracy"].value == pytest.approx(expected)


def test_without_shift_the_line_gives_the_references_accuracy():
    y, own, others = ensemble(2_000, 1, 0)
    result = (
        AgreementOnTheLine().fit(None, y, own, other_scores=others).estimate(None, own, other_scores=others)
    )
    assert result["accuracy"].value == pytest.approx(np.mean((own > 0.5) == y))


def test_the_other_models_must_be_given_and_line_up():
    y, own, others = ensemble(200, 1, 0)
    with pytest.raises(InputError, match="at least 3 models"):
        AgreementOnTheLine().fit(None, y, own, other_scores={"a": others["a"]})
    method = Disagreement().fit(None, y, own, other_scores=others)
    with pytest.raises(InputError, match="'a', 'b', 'c'"):
        method.estimate(None, own)
    with pytest.raises(InputError, match=r"other_scores\['b'\]"):
        method.estimate(None, own, other_scores=others | {"b": own[:50]})


def on_the_line(y, before, after):
    """From each model's scores, the monitored one first."""
    method = AgreementOnTheLine().fit(None, y, before[0], other_scores=dict(enumerate(before[1:])))
    return method.estimate(None, after[0], other_scores=dict(enumerate(after[1:])))["accuracy"].value


def probit_agreement(first, second):
    return ndtri(np.mean((first > 0.5) == (second > 0.5)))


@pytest.mark.parametrize("twin_on", [[0], [1], [0, 1]], ids=["reference", "chunk", "both"])
@pytest.mark.parametrize("is_opposite", [False, True])
def test_a_pair_that_nearly_always_or_never_agrees_is_dropped(twin_on, is_opposite):
    (y, *before), (_, *after) = ensemble(2_000, 1.2, 0), ensemble(2_000, 0.7, 1)
    old, new = sides = [[own, *others.values()] for own, others in (before, after)]
    for side in twin_on:
        sides[side][3] = np.where((np.arange(2_000) < 20) ^ is_opposite, 1 - sides[side][2], sides[side][2])
    pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3)]
    x, z = (np.array([probit_agreement(side[i], side[j]) for i, j in pairs]) for side in sides)
    slope, means = np.polyfit(x, z, 1)[0], np.eye(4)[pairs].mean(axis=1)
    accuracies = [probit_agreement(scores, y) for scores in old]
    expected = np.linalg.lstsq(means, z + slope * (means @ accuracies - x))[0][0]
    assert on_the_line(y, old, new) == pytest.approx(ndtr(expected))


def test_with_two_pairs_left_accuracy_moves_as_their_agreement_does():
    (y, own, others), (_, new_own, new_others) = ensemble(2_000, 1.2, 0), ensemble(2_000, 0.7, 1)
    old, new = [own, others["a"], others["a"]], [new_own, new_others["a"], new_others["a"]]
    move = probit_agreement(*new[:2]) - probit_agreement(*old[:2])
    assert on_the_line(y, old, new) == pytest.approx(ndtr(probit_agreement(own, y) + move))


def test_with_no_pair_left_all_of_them_give_the_move():
    (y, *before), (_, *after) = ensemble(2_000, 2.6, 0), ensemble(2_000, 1.5, 1)
    old, new = ([own, others["b"], others["c"]] for own, others in (before, after))
    x, z = (np.array([probit_agreement(*pair) for pair in combinations(side, 2)]) for side in (old, new))
    assert x.min() > ndtri(0.98)
    assert on_the_line(y, old, new) == pytest.approx(ndtr(probit_agreement(old[0], y) + (z - x) @ [1, 1, -1]))
