"""Difference of confidences (Guillory et al., 2021), in the PAPE paper's variant."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pape.base.arrays import Floats
from pape.estimators.base import Estimator
from pape.estimators.needs import CLASSIFIERS, Needs
from pape.estimators.result import Result
from pape.metrics.rows import Reference, Rows


@dataclass(eq=False, repr=False, kw_only=True)
class DoC(Estimator):
    """A line from mean confidence to the metric, fitted on chunk-sized samples of the reference.

    This is the PAPE paper's variant: the samples are drawn at random, and so are unshifted. Guillory et al. fit the
    line on shifted datasets with labels, which a reference alone does not offer.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    n_samples : int, default=200
        The random samples of the reference on which the regression is fitted.
    """

    n_samples: int = 200

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS)

    def _fit(self, reference: Reference) -> None:
        self._mean_confidence = reference.confidences.mean()
        self._lines_by_size: dict[int, dict[str, Floats]] = {}

    def _lines(self, size: int) -> dict[str, Floats]:
        rng, n = np.random.default_rng([self._seed, size]), len(self.reference_)
        samples = (
            self.reference_.take(rng.choice(n, size, replace=size >= n)) for _ in range(self.n_samples)
        )
        changes, values = zip(
            *(
                (self._change(sample), self.problem_.realized(self.metrics_, sample, sample.labels))
                for sample in samples
            ),
            strict=True,
        )
        design = np.column_stack([np.ones(len(changes)), changes])
        lines = {}
        for metric in self.metrics_:
            target = np.array([value[metric.name] for value in values])
            defined = ~np.isnan(target)
            lines[metric.name] = (
                np.linalg.lstsq(design[defined], target[defined])[0] if defined.any() else np.full(2, np.nan)
            )
        return lines

    def _change(self, rows: Rows) -> float:
        return float(rows.confidences.mean() - self._mean_confidence)

    def _estimate(self, chunk: Rows) -> Result:
        if len(chunk) not in self._lines_by_size:
            self._lines_by_size[len(chunk)] = self._lines(len(chunk))
        lines, change = self._lines_by_size[len(chunk)], self._change(chunk)
        return self._result({name: intercept + slope * change for name, (intercept, slope) in lines.items()})
