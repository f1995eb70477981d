"""The base of methods that estimate nothing but accuracy."""

from dataclasses import dataclass

from pape.estimators.estimator import Estimator
from pape.metrics.definitions import Metric, MetricSpecs


@dataclass(eq=False, repr=False)
class AccuracyOnly(Estimator):
    metrics: MetricSpecs = ("accuracy",)

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return metric.name == "accuracy"
