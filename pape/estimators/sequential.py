"""The interface of methods that take chunks in order, and production's labels."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from pape.base.arrays import Floats, Ints
from pape.errors import InputError
from pape.estimators.base import Method
from pape.estimators.held_chunk import NEWEST_LABELS, HeldChunk, TimeReader, read_positions
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.metrics import Reference, Rows


class SequentialEstimator(Method):
    """A method that takes chunks in order, and production's labels.

    Subclasses give `_estimate`, and may give `_prepare` and `_choose`.
    """

    needs = Needs(labels=True)

    def fit(
        self,
        X: Any,
        y: Any,
        scores: Any,
        predictions: Any = None,
        *,
        time: Any = None,
        label_time: Any = None,
        due: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from the labelled reference. Rows are matched by position, never by index.

        To learn how long labels take, give each row's `time`, the `label_time` at which its label became known and,
        if there is one, the time at which it was `due`. Times are dates, or numbers in any one unit.
        """
        self.__dict__.pop("reference_", None)
        is_timed = label_time is not None or due is not None
        self._times = TimeReader(time, label_time, due, len(scores)) if is_timed else None
        return super().fit(X, y, scores, predictions, sample_weight=sample_weight)

    def _fit(self, reference: Reference) -> None:
        self._start()

    def _start(self) -> None:
        self._chunks: list[HeldChunk | None] = []
        self._as_of = self._given_as_of = self._last_row = -np.inf
        self._newest: list[float] = []
        """The latest label times or, if labels have none, the rows' own."""

    def fresh(self) -> Self:
        """A copy that shares the fit, and has no chunks."""
        self._require_fitted()
        twin = copy.copy(self)
        twin._start()
        return twin

    def add(
        self,
        X: Any,
        scores: Any,
        predictions: Any = None,
        *,
        time: Any = None,
        due: Any = None,
        sample_weight: Any = None,
    ) -> int:
        """Take the next chunk. Return its number, counting from 0. The keywords are as in `fit`."""
        rows = self._read_chunk(X, scores, predictions, sample_weight)
        timing = self._times.of_chunk(time, due, len(rows)) if self._times else None
        labels = np.full(len(rows), np.nan)
        self._chunks.append(HeldChunk(rows, labels, self._prepare(rows), timing, self._feature_notices(X)))
        if self._times and timing and not self._times.has_label_times:
            self._note_times(timing.time)
        return len(self._chunks) - 1

    def choose(self, chunk: int, budget: int = 25, *, among: Any = None) -> Ints:
        """The positions of up to `budget` unlabelled rows of the chunk that are worth labelling.

        `among` holds the positions of the rows that can be labelled, or a Boolean for each row.
        """
        candidates = self._candidates(chunk, among)
        if not isinstance(budget, Integral) or budget < 0:
            raise InputError(f"budget must be a whole number from 0 up, not {budget!r}.")
        rows = self._best(chunk, candidates, budget)
        held = self._held(chunk)
        held.answers[rows] = 0
        if held.known.any():  # Its earlier audit is no longer whole.
            self._on_label(chunk)
        return rows

    def label(
        self,
        chunk: int,
        rows: Any,
        y: Any,
        *,
        new_classes: bool = False,
        label_time: Any = None,
        audit: bool = False,
    ) -> None:
        """Take the labels `y` of the chunk's positions `rows`. After an error, nothing has changed.

        With `new_classes`, a multiclass label that the reference lacks is an error of the model, not of the input.
        `label_time` is when each became known. Leave it out for an audit, whose labels come whatever their value.
        Where labels have no times, `audit` says so of rows that `choose` did not name.
        """
        held = self._held(chunk)
        positions = read_positions(rows, len(held.rows))
        timing = held.timing
        is_timed = bool(self._times and self._times.has_label_times)
        if self._times and timing and is_timed and label_time is not None:
            timing = self._times.with_labels(timing, positions, label_time)
        elif label_time is not None:
            raise InputError("label_time needs the reference's too. Give fit its time and label_time.")
        held.add_labels(self.problem_, positions, y, new_classes, f"chunk {chunk}")
        held.timing = timing
        if timing and is_timed:
            held.answers[positions[np.isnan(timing.label_time[positions])]] = 1
            self._note_times(timing.label_time[positions])
        elif audit or not np.isnan(held.answers[positions]).any():
            held.answers[positions] = 1
        self._on_label(chunk)

    def advance(self, as_of: Any) -> None:
        """Say that every label known by this time has been given. Until then, it is the latest `label_time`."""
        self._require_fitted()
        if not self._times:
            raise InputError("advance needs times. Give fit the reference's time, and its label_time or due.")
        self._given_as_of = max(self._given_as_of, self._times.read(as_of, "as_of", 1)[0])
        # Labels are expected only of the rows so far. A monitor judges its whole feed itself, and has given none yet.
        times = (held.timing.time.max() for held in self._chunks if held and held.timing)
        self._last_row = max(times, default=-np.inf)
        self._set_clock()

    def estimate(self, chunk: int) -> Result:
        """The chunk's metrics, given every label so far. No estimate or interval passes what its own labels allow."""
        held = self._held(chunk)
        result, labels = self._estimate(chunk), self._labels_in_hand(chunk)
        result.warnings.extend(held.notices)
        if np.isnan(labels).all():
            return result
        return result.bounded(self.problem_, self.metrics_, held.rows, labels)

    def concept_shifts(self) -> list[dict[str, str]] | None:
        """For each chunk and metric, the side of a concept shift; None from a method that looks for none."""
        return None

    def labels_needed(self, chunk: int, width: Any = None, *, among: Any = None) -> int | None:
        """About how many more chosen labels would end `cannot_tell`, or narrow the intervals to `width`; or None."""
        return None

    def forget(self, chunk: int) -> None:
        """Say that this chunk will not be labelled or estimated again, so that its rows may be freed."""

    def _prepare(self, rows: Rows) -> Any:
        return None

    def _labels_in_hand(self, chunk: int) -> Floats:
        return self._held(chunk).labels

    def _on_label(self, chunk: int) -> None:
        pass

    def _note_times(self, times: Floats) -> None:
        latest = np.sort(times[~np.isnan(times)])[-NEWEST_LABELS:]
        self._newest = sorted([*self._newest, *latest])[-NEWEST_LABELS:]
        self._set_clock()

    def _set_clock(self) -> None:
        self._as_of = max([self._given_as_of, *self._newest])

    def _candidates(self, chunk: int, among: Any) -> Ints:
        known = self._held(chunk).known
        if among is None:
            return np.flatnonzero(~known)
        return np.setdiff1d(read_positions(among, len(known), "among"), np.flatnonzero(known))

    def _best(self, chunk: int, candidates: Ints, budget: int) -> Ints:
        if budget >= len(candidates) or not budget:
            return candidates[:budget]
        return np.sort(self._choose(chunk, candidates, budget, np.random.default_rng([self._seed, chunk])))

    def _choose(self, chunk: int, unlabelled: Ints, budget: int, rng: np.random.Generator) -> Ints:
        return rng.choice(unlabelled, budget, replace=False)

    def _estimate(self, chunk: int) -> Result:
        raise NotImplementedError

    def _held(self, chunk: int) -> HeldChunk:
        self._require_fitted()
        if not isinstance(chunk, Integral) or not 0 <= chunk < len(self._chunks):
            last = len(self._chunks) - 1
            so_far = f"those so far are 0 to {last}" if self._chunks else "none was added yet"
            raise InputError(f"There is no chunk {chunk!r}: {so_far}. Use the number that add returned.")
        if (held := self._chunks[chunk]) is None:
            raise InputError(f"The rows of chunk {chunk} are no longer held.")
        return held

    def _labelled(self, held: HeldChunk) -> tuple[Rows, Floats]:
        """The chunk's labelled rows, and their terms."""
        rows = held.rows.take(held.known)
        return rows, self.problem_.terms(rows, held.labels[held.known])
