"""The base of methods that reweight the reference for each chunk."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pape.base.arrays import Floats
from pape.estimators.base import Estimator
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.metrics.rows import Reference, Rows
from pape.problems.inputs import read_weights
from pape.shift.density_ratio import build_density_ratio


@dataclass(eq=False, repr=False, kw_only=True)
class Reweighting(Estimator):
    """Subclasses give `_estimate_weighted`, and an `_estimate` that calls it with the chunk's own weights."""

    density_ratio: Any = "boosted"

    needs: ClassVar[Needs] = Needs(features=True, weights=True)
    takes_sample_weight = True

    def _fit(self, reference: Reference) -> None:
        self._density_ratio = build_density_ratio(
            self.density_ratio, reference.features, self._is_categorical, self._seed
        )

    def reference_weights(self, X: Any, scores: Any = None) -> Floats:
        """A weight for each reference row, which makes the reference look like the chunk `X`.

        `scores` are needed only where there are no features.
        """
        self._require_fitted()
        if not self._has_features:
            return self._density_ratio(self._read(None, scores, None).features)
        assert self.features_ is not None
        return self._density_ratio(self.features_.encode(X))

    def estimate(
        self, X: Any, scores: Any, predictions: Any = None, *, weights: Any = None, sample_weight: Any = None
    ) -> Result:
        """Estimate the metrics on one chunk of unlabelled rows.

        `weights` stands in for `reference_weights(X)`. They do not depend on the monitored model, so several
        estimators with the same reference can share them.
        """
        if weights is None:
            return super().estimate(X, scores, predictions, sample_weight=sample_weight)
        chunk = self._read_chunk(X, scores, predictions, sample_weight)
        result = self._estimate_weighted(chunk, read_weights(weights, len(self.reference_)))
        result.warnings.extend(self._feature_notices(X))
        return result

    def _estimate_weighted(self, chunk: Rows, weights: Floats) -> Result:
        raise NotImplementedError
