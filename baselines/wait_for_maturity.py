"""What a careful team does with labels that arrive one class first."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from pape.estimators.needs import Needs
from pape.estimators.timing import Timing
from pape.metrics.rows import Reference
from pape.tracking.observer import Labelled
from pape.tracking.tracker import Tracker

_MATURE_SHARE = 0.999  # of the reference's labels had come at the age that counts as mature


@dataclass(eq=False, repr=False)
class WaitForMaturity(Tracker):
    """`Tracker`, blind to a label until its row is so old that all labels have come.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state, drift
        As for `pape.Tracker`.
    unreported_label : optional
        Not used.
    until_due : bool, default=False
        Whether a row is mature at its own due time, where it has one.
    """

    _: KW_ONLY
    until_due: bool = False

    needs: ClassVar[Needs] = replace(Tracker.needs, label_times=True)

    def _reference_timing(self, reference: Reference) -> Timing | None:
        timing = super()._reference_timing(reference)
        self._maturity = (
            np.quantile(timing.label_time - timing.time, _MATURE_SHARE, method="higher") if timing else 0
        )
        return None

    def _on_advance(self) -> None:
        self._on_label(0)

    def _labelled_so_far(self, chunk: int) -> Labelled:
        label_free, labels, timing, as_of = super()._labelled_so_far(chunk)
        if timing is None:
            return Labelled(label_free, labels)
        mature_at = timing.due if self.until_due and timing.due is not None else timing.time + self._maturity
        return Labelled(label_free, np.where(mature_at <= as_of + 1e-9, labels, np.nan))
