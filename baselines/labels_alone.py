"""What a team with an audit does."""

import numpy as np

from pape.baselines.audited import Audited
from pape.estimators.result import Estimate, Result
from pape.tracking.label_user import Added


class LabelsAlone(Audited):
    """The metric on the chunk's labelled rows or, where they give none, on the reference."""

    def _source(self, chunk: int) -> Added:
        return self._added(chunk)

    def _estimate(self, chunk: int) -> Result:
        source, size = self._source(chunk), len(self._added(chunk).rows)
        rows, terms = self._labelled(source)
        estimates: dict[str, float | Estimate] = {**self._on_reference(size)}
        if len(rows):
            values = self.problem_.realized(
                self.metrics_, rows, source.labels[source.known], np.full(len(rows), size / len(rows))
            )
            # A chunk's own labels are part of it. Another's are a second sample.
            apart = 1 - len(rows) / size if source is self._added(chunk) else 1 + len(rows) / size
            for metric in (metric for metric in self.metrics_ if not np.isnan(values[metric.name])):
                g = metric.gradient(rows, terms) * (size / len(rows) if metric.grows_with_rows else 1)
                variance = apart * len(rows) * self._losses(rows, terms, g).var()
                estimates[metric.name] = self._normal(metric, values[metric.name], variance)
        return self._result(estimates)
