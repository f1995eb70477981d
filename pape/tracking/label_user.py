"""The base of methods that follow a stream in order, and take production's labels."""

import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from pape.base.arrays import Bools, Floats, Ints
from pape.errors import InputError
from pape.estimators.method import Method
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.metrics.rows import Reference, Rows
from pape.problems import inputs


@dataclass(eq=False)
class Added:
    """A chunk, and its labels so far: coded, and NaN where there is none."""

    rows: Rows
    labels: Floats
    prepared: Any
    """Whatever the method worked out from the rows alone."""

    @property
    def known(self) -> Bools:
        return ~np.isnan(self.labels)


class LabelUser(Method):
    """Subclasses give `_estimate`, and may give `_prepare` and `_choose`."""

    needs: ClassVar[Needs] = Needs(labels=True)
    chooses: ClassVar[bool] = False
    """Whether `choose` does better than chance."""

    def _fit(self, reference: Reference) -> None:
        self._start()

    def _start(self) -> None:
        self._chunks: list[Added | None] = []

    def fresh(self) -> Self:
        """A copy that shares the fit, and has no chunks."""
        self._require_fitted()
        twin = copy.copy(self)
        twin._start()
        return twin

    def add(self, X: Any, scores: Any, predictions: Any = None) -> int:
        """Take the next chunk. Return its number, counting from 0."""
        rows = self._read_chunk(X, scores, predictions)
        self._chunks.append(Added(rows, np.full(len(rows), np.nan), self._prepare(rows)))
        return len(self._chunks) - 1

    def choose(self, chunk: int, budget: int = 25) -> Ints:
        """The positions of up to `budget` unlabelled rows of the chunk that are worth labelling."""
        unlabelled = np.flatnonzero(~self._added(chunk).known)
        if not isinstance(budget, Integral) or budget < 0:
            raise InputError(f"budget must be a whole number from 0 up, not {budget!r}.")
        if budget >= len(unlabelled) or not budget:
            return unlabelled[:budget]
        return np.sort(self._choose(chunk, unlabelled, budget, np.random.default_rng([self._seed, chunk])))

    def label(self, chunk: int, rows: Any, y: Any, *, new_classes: bool = False) -> None:
        """Take the labels `y` of the chunk's positions `rows`. After an error, nothing has changed.

        With `new_classes`, a multiclass label that the reference lacks is an error of the model, not of the input.
        """
        added = self._added(chunk)
        rows = _read_positions(rows, len(added.rows))
        labels = self.problem_.read_labels(
            np.atleast_1d(y) if np.isscalar(y) else y, "y", new_classes
        ).astype(float)
        if len(labels) != len(rows):
            raise InputError(
                f"rows has {len(rows):,} positions but y has {len(labels):,} labels. Pass one each."
            )
        merged = added.labels.copy()
        merged[rows] = labels
        alike = len(self.problem_.classes) or np.inf  # New classes have no lasting codes.
        for other in (merged[rows], added.labels[rows]):
            if (clash := np.abs(other.clip(max=alike) - labels.clip(max=alike)) > 0).any():
                both = self.problem_.spell(np.array([other[clash][0], labels[clash][0]]))
                raise InputError(
                    f"Position {rows[clash][0]} of chunk {chunk} is labelled both {both[0]} and {both[1]}."
                )
        added.labels = merged
        self._on_label(chunk)

    def estimate(self, chunk: int) -> Result:
        """The chunk's metrics, given every label so far."""
        self._added(chunk)
        return self._estimate(chunk)

    def _prepare(self, rows: Rows) -> Any:
        return None

    def _on_label(self, chunk: int) -> None:
        pass

    def _choose(self, chunk: int, unlabelled: Ints, budget: int, rng: np.random.Generator) -> Ints:
        return rng.choice(unlabelled, budget, replace=False)

    def _estimate(self, chunk: int) -> Result:
        raise NotImplementedError

    def _added(self, chunk: int) -> Added:
        self._require_fitted()
        if not isinstance(chunk, Integral) or not 0 <= chunk < len(self._chunks):
            so_far = (
                f"those so far are 0 to {len(self._chunks) - 1}" if self._chunks else "none was added yet"
            )
            raise InputError(f"There is no chunk {chunk!r}: {so_far}. Use the number that add returned.")
        if (added := self._chunks[chunk]) is None:
            raise InputError(f"The rows of chunk {chunk} are no longer held.")
        return added

    def _labelled(self, added: Added) -> tuple[Rows, Floats]:
        """The chunk's labelled rows, and their terms."""
        rows = added.rows.take(added.known)
        return rows, self.problem_.terms(rows, added.labels[added.known])


def _read_positions(rows: Any, count: int) -> Ints:
    positions = inputs.column(np.atleast_1d(rows), "rows")
    if positions.dtype.kind == "b" and len(positions) == count:
        return np.flatnonzero(positions)
    if len(positions) and (positions.dtype.kind not in "iuf" or np.any(positions != positions.round())):
        raise InputError(
            "rows must hold positions in the chunk, as whole numbers, or a Boolean for each row."
        )
    if len(outside := positions[(positions < 0) | (positions >= count)]):
        raise InputError(f"Position {outside[0]} is out of range: the chunk's rows are 0 to {count - 1}.")
    return positions.astype(int)
