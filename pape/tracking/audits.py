"""Which rows' labels would narrow the estimates most."""

import numpy as np

from pape.base.arrays import Floats, Ints

_RANDOM_SHARE = 0.2  # in case the model of the labels is wrong about where it is sure
_GREED = 2.0
_ROUNDS = 5


def most_telling(
    information: Floats,
    own_noise: Floats,
    slopes: Floats,
    covariance: Floats,
    budget: int,
    rng: np.random.Generator,
) -> Ints:
    """Pick rows greedily, in a few rounds, by the variance that each would take out of the metrics.

    A label removes its row's `own_noise`. It also brings `information` about θ, which has this `covariance` and
    moves each metric by a row of `slopes`.
    """
    order = rng.permutation(len(own_noise))  # also breaks ties
    chosen, left = np.split(order, [int(budget * _RANDOM_SHARE)])
    latest, flat = chosen, information.reshape(len(order), -1)
    for count in np.diff(np.linspace(len(chosen), budget, _ROUNDS + 1).round().astype(int)):
        covariance = np.linalg.solve(
            np.eye(len(covariance)) + covariance @ information[latest].sum(axis=0), covariance
        )
        reach = slopes @ covariance
        gains = (own_noise + flat @ (reach.T @ reach).ravel())[left]
        best = np.argsort(-_GREED * np.log(gains.clip(1e-300)) - rng.gumbel(size=len(left)))[:count]
        latest, left = left[best], np.delete(left, best)
        chosen = np.append(chosen, latest)
    return chosen
