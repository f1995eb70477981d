"""Direct loss estimation, as NannyML describes it."""

from typing import ClassVar

from pape.estimators.base import Estimator
from pape.estimators.needs import Needs
from pape.estimators.result import Result
from pape.learners.loss_models import LossModels
from pape.metrics.rows import Reference, Rows
from pape.uncertainty.error_model import ErrorModel
from pape.uncertainty.extrapolation import Extrapolation
from pape.uncertainty.label_noise import BOOSTED_SCALE_FLOOR, LossNoise


class DLE(Estimator):
    """Predict each row's loss from its features and prediction, with no reweighting. The intervals are ours.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    needs: ClassVar[Needs] = Needs(problems=("regression",), features=True)
    takes_sample_weight = True

    def _fit(self, reference: Reference) -> None:
        models = LossModels(reference, self._terms, self._is_categorical, self.metrics_)
        self._expected = models(reference.relative_weights)
        # Only intervals and diagnostics need the two further fits.
        is_bare = self.confidence is None and not self.diagnostics
        fitted = self._expected(reference) if is_bare else models.out_of_fold()
        noise = LossNoise(fitted, self._terms, BOOSTED_SCALE_FLOOR)
        extrapolation = Extrapolation(self.problem_, reference, fitted, self._is_categorical)
        self._errors = ErrorModel(reference, self._terms, fitted, noise, extrapolation)

    def _estimate(self, chunk: Rows) -> Result:
        shift = self._shift(chunk)
        return self._result_from(self._errors.forecast(chunk, self._expected(chunk), shift=shift), shift)
