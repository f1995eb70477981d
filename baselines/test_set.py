"""The do-nothing baseline."""

from pape.estimators.base import Estimator
from pape.estimators.result import Result
from pape.metrics.rows import Rows


class TestSet(Estimator):
    """The metric on the whole reference, whatever the chunk holds.

    Parameters
    ----------
    metrics, problem, classes, threshold, categorical, text, logits, positive_label, \
            confidence, diagnostics, random_state
        As for `pape.DoublyRobust`.
    """

    __test__ = False  # not a test, whatever pytest makes of the name
    takes_sample_weight = True

    def _estimate(self, chunk: Rows) -> Result:
        return self._result(self._on_reference(chunk))
