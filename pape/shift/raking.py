"""A cheap density ratio: rake the reference to the chunk's cell counts, wherever they differ beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pape.base.arrays import Floats, Ints

_MIN_Z = 4.0
_SWEEPS = 3


def effective_sample_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True)
class Margin:
    """One partition of the rows: each reference row's cell, and the rows that each table has in each cell."""

    reference_cells: Ints
    reference_counts: Ints
    chunk_counts: Ints


def excess_chi_square(observed: Ints, mass: Floats | Ints, reference_rows: float) -> float:
    """How far the two-sample chi-square exceeds its expectation, or 0 if that is within noise."""
    expected = mass * (observed.sum() / mass.sum())
    variance = expected + observed * (observed.sum() / reference_rows)
    used = variance > 0
    excess = ((observed - expected)[used] ** 2 / variance[used]).sum() - (used.sum() - 1)
    # Sparse cells make the statistic noisier than a chi-square.
    noise = np.sqrt(2 * (used.sum() - 1) + (1 / np.maximum(expected[used], 0.1)).sum())
    return float(excess) if excess > _MIN_Z * noise else 0.0


def rake(margins: Sequence[Margin], weights: Floats) -> tuple[Floats, Floats]:
    """Adjust `weights`. Also return the divergence, in nats a chunk row, that each margin explained."""
    excesses = np.array(
        [excess_chi_square(m.chunk_counts, m.reference_counts, len(weights)) for m in margins]
    )
    active = [index for index in np.argsort(-excesses, kind="stable") if excesses[index] > 0]
    gains = np.zeros(len(margins))
    reference_rows = effective_sample_size(weights)
    for _ in range(_SWEEPS):
        before = gains.sum()
        for index in active:
            cells, observed = margins[index].reference_cells, margins[index].chunk_counts
            mass = np.bincount(cells, weights, minlength=len(observed))
            if not (excess := excess_chi_square(observed, mass, reference_rows)):
                continue
            # Gamma-Poisson shrinkage towards 1, with the prior's spread estimated from the excess.
            n, shares = observed.sum(), mass / mass.sum()
            prior_rows = n / excess
            ratios = (observed + prior_rows) / (n * shares + prior_rows)
            gains[index] += max(0.0, (observed @ np.log(ratios) - n * (shares @ ratios - 1)) / n)
            weights = weights * (ratios / (shares @ ratios))[cells]
            reference_rows = effective_sample_size(weights)
        if gains.sum() == before:
            break
    return weights, gains
