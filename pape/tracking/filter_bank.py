"""What each of the tracker's Kalman filters assumes of the drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pape.base.arrays import Floats
from pape.tracking.drift_prior import DriftPrior


class Regime(NamedTuple):
    """One hypothesis of how the nuisance parameters drift."""

    weight: float
    initial_sd: float = 0.0
    process_sd: float = 0.0
    transient_sd: float = 0.0


class Nuisance(NamedTuple):
    """Parameters that follow the tilt in θ, and drift independently of it."""

    reference_variances: Floats = np.empty(0)
    """For each, the sampling variance of whatever it is measured against."""
    regimes: Sequence[Regime] = (Regime(1),)
    ar_coefficient: float = 1.0
    switching_rate: float = 0.0


_NO_NUISANCE = Nuisance()


class FilterBank:
    """A filter for each of the prior's pairs of SDs, under each regime. Arrays have a row for each filter."""

    def __init__(
        self, prior: DriftPrior, size: int, jump_sd: float, nuisance: Nuisance = _NO_NUISANCE
    ) -> None:
        n_nuisance = len(nuisance.reference_variances)
        n_tilt = size - n_nuisance
        weights, initial_sds, process_sds, transient_sds = np.array(nuisance.regimes).T

        def combined(of_tilt: Floats, of_nuisance: Floats) -> Floats:
            pairs = np.column_stack(
                [np.repeat(of_tilt, len(of_nuisance)), np.tile(of_nuisance, len(of_tilt))]
            )
            return np.repeat(pairs, [n_tilt, n_nuisance], axis=1)

        self.prior = prior
        self.size = size
        self.weights = np.outer(prior.filter_weights, weights).ravel()
        # Where nothing drifts, a jump does not decay.
        ar_coefficients = np.where(prior.process_variances > 0, prior.ar_coefficient, 1)
        self.transitions = combined(ar_coefficients, np.full(len(weights), nuisance.ar_coefficient))
        self.process_variances = combined(prior.process_variances, process_sds**2)
        self.transient_variances = combined(prior.transient_variances, transient_sds**2)
        stationary_variances = prior.process_variances / (1 - prior.ar_coefficient**2)
        self.initial_variances = combined(stationary_variances, initial_sds**2)
        self.reference_variances = np.append(np.zeros(n_tilt), nuisance.reference_variances)
        self.jump_variances = np.repeat([jump_sd**2, 0], [n_tilt, n_nuisance])
        self._regime_shares = nuisance.switching_rate * weights

    def fixed_share(self, weights: Floats, covariate_shift: float, is_labelled: bool) -> Floats:
        """Hand a little weight back to the filters that assume drift (Herbster and Warmuth, 1998).

        The tilt's SDs and the regime switch independently.
        """
        table = weights.reshape(-1, len(self._regime_shares))
        shares = self.prior.switching_shares(covariate_shift, is_labelled)
        shares = np.pad(shares, (0, len(table) - len(shares)))  # Those that assume a jump get none.
        table = (1 - shares.sum()) * table + np.outer(shares, table.sum(axis=0))
        table = (1 - self._regime_shares.sum()) * table + np.outer(table.sum(axis=1), self._regime_shares)
        return table.ravel()
