"""The doubly robust forecast: an outcome model, tilted to fit the reference as reweighted for a chunk."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pape.base.arrays import Bools, Floats
from pape.base.notices import Notice, NoticeKind
from pape.learners.folds import Folds
from pape.learners.outcome import OUTCOMES
from pape.learners.stacking import Linear, Parts, Trees
from pape.learners.tilts import TILTS
from pape.metrics.rows import Reference, Rows
from pape.problems.problem import Problem
from pape.shift.diagnostics import Shift
from pape.shift.raking import raked_rows
from pape.shift.relevance import explained_shares
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.forecast import Forecast, shared_error
from pape.uncertainty.label_noise import LABEL_NOISE

_SLICE_ROWS = 2_000
_FULL_RELEVANCE = 0.05  # of the variance
_IGNORANCE, _OUTSIDE_DRIFT = 0.6, 0.4

_REPEATS = NoticeKind(
    "reference_repeats",
    "The reference's rows repeat, about {copies:.1f} times each with the same label, as after a join. "
    "The copies add nothing, and the intervals allow for that. Remove them if they are a mistake.",
)


def james_stein(chi_square: float, size: int) -> float:
    """None of a correction that is within noise, and nearly all of a clear one."""
    return 1 - (size - 2) / max(chi_square, size - 2)


class RobustForecaster:
    def __init__(
        self,
        problem: Problem,
        reference: Reference,
        terms: Floats,
        categorical: Bools,
        seed: int,
        parts: Parts = (Linear, Trees),
        share_to_keep: Callable[[float, int], float] = james_stein,
    ) -> None:
        self.folds = Folds.of(reference, seed)
        self.model = OUTCOMES[problem.family](reference, terms, categorical, parts, self.folds)
        self.notices: list[Notice] = [_REPEATS(copies=self.folds.copies)] if self.folds.copies > 1 else []
        self._share_to_keep = share_to_keep

        raked = raked_rows(len(reference))
        raked = raked[np.argsort(self.folds.blocks[raked], kind="stable")]
        self._order, self._block_starts = (
            np.argsort(np.argsort(raked)),
            np.flatnonzero(np.diff(self.folds.blocks[raked])) + 1,
        )
        rows, fitted = reference, self.model.out_of_fold
        if len(raked) < len(reference):
            rows, terms, fitted = (
                x.take(np.sort(raked)) if x is rows else x[np.sort(raked)] for x in (rows, terms, fitted)
            )
        self.tilt = TILTS[problem.family](rows, fitted, terms)
        self.noise = LABEL_NOISE[problem.family](fitted, terms)
        self._errors = ErrorModel(rows, terms, fitted, self.noise, self.folds.copies)

        pulls, information = [], []
        for some in np.array_split(self._order, 1 + len(rows) // _SLICE_ROWS):
            design = self.tilt.design(rows.take(some), fitted[some])
            pulls.append(self.tilt.pulls(fitted[some], design, terms[some]))
            information.append(self.tilt.information(fitted[some], design).reshape(len(some), -1))
        self._pulls, self._information = np.vstack(pulls), np.vstack(information)
        self._drift = self._drift_between_blocks()

        signals = np.column_stack(
            [rows.leading_scores, np.nan_to_num(fitted[:, np.argsort(-fitted.var(axis=0))[:2]])]
        )
        shares = [explained_shares(rows.features, categorical, signal[:, None]) for signal in signals.T]
        self._relevance = np.sqrt(np.max(shares, axis=0) / _FULL_RELEVANCE).clip(max=1)

    def __call__(self, chunk: Rows, shift: Shift) -> Forecast:
        modelled = self.model.expected(chunk)
        design = self.tilt.design(chunk, modelled)
        step, chi_square = self._correction(shift.weights[self._order])
        expected = self.tilt.moved(modelled, design, step * self._share_to_keep(chi_square, self.tilt.size))
        # What was put down to noise may have been real, so it widens the interval.
        withheld = shared_error(self.tilt.moved(modelled, design, step) - expected)
        forecast = self._errors.forecast(chunk, expected, shift.weights).doubting(withheld)
        if not (unvouched := self.unvouched(shift)).any():
            return forecast
        ignorant = self.tilt.moved(expected, design, self.tilt.ignorance * _IGNORANCE)
        return forecast.doubting(
            shared_error(unvouched[:, None] * (ignorant - expected)),
            partial(self._tilted_outside, expected, design, unvouched),
        )

    def unvouched(self, shift: Shift) -> Floats:
        """For each row, from 0 to 1: whether it is outside the support, in a feature that matters."""
        if not shift.excess:
            return np.zeros(len(shift.blame))
        return (shift.blame * self._relevance).max(axis=1) * min(
            1, shift.excess / shift.diagnostics.outside_support
        )

    def _tilted_outside(self, expected: Floats, design: Floats, unvouched: Floats, g: Floats) -> float:
        return float(
            np.sum((_OUTSIDE_DRIFT * self.tilt.slopes(expected, design, g * unvouched[:, None])) ** 2)
        )

    def _by_block(self, weights: Floats) -> Floats:
        """The information in each block, under the weights and under their squares."""
        pairs = zip(
            np.split(np.array([weights, weights**2]), self._block_starts, axis=1),
            np.split(self._information, self._block_starts),
            strict=True,
        )
        return np.stack([w @ rows for w, rows in pairs], axis=1).reshape(
            2, -1, self.tilt.size, self.tilt.size
        )

    def _drift_between_blocks(self) -> float:
        """The variance of the tilt from block to block, by the method of moments."""
        information = self._by_block(np.ones(len(self._pulls)))[0]
        pulls = np.add.reduceat(self._pulls, [0, *self._block_starts])
        surplus = (pulls**2).sum() - self.folds.copies * np.einsum("bii", information).sum()
        return max(0.0, surplus / ((information**2).sum() or 1))

    def _correction(self, weights: Floats) -> tuple[Floats, float]:
        """One Newton step of a weighted refit of the tilt, and the evidence that it is needed.

        Weights that favour one stretch of the reference pick up its drift, which is noise here: the chunk is from
        another time. And what the rows say without weights is in the model already.
        """
        (information, squares), prior = self._by_block(weights), np.eye(self.tilt.size)
        pull = weights @ self._pulls
        noise = (
            self.folds.copies * squares.sum(axis=0)
            + self._drift * (information @ information).sum(axis=0)
            + prior
        )
        return np.linalg.solve(information.sum(axis=0) + prior, pull), float(
            pull @ np.linalg.solve(noise, pull)
        )
