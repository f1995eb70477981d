"""Black-box shift estimation (Lipton et al., 2018)."""

from pape.base.arrays import Floats
from pape.baselines.label_shift import LabelShift
from pape.metrics.rows import Rows


class BBSE(LabelShift):
    """The share of positives is the one that explains the chunk's share of positive predictions."""

    def _positive_share(self, chunk: Rows, p: Floats) -> float:
        labels, predictions = self.reference_.labels, self.reference_.predictions
        hit_rate, false_alarm_rate = predictions[labels].mean(), predictions[~labels].mean()
        if hit_rate == false_alarm_rate:  # The predictions say nothing about the labels.
            return self._reference_share
        return float((chunk.predictions.mean() - false_alarm_rate) / (hit_rate - false_alarm_rate))
