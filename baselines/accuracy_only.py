"""The base of methods that estimate nothing but accuracy."""

from dataclasses import dataclass
from typing import ClassVar

from pape.estimators.base import Estimator
from pape.estimators.needs import CLASSIFIERS, Needs
from pape.metrics.definitions import Metric, MetricSpecs


@dataclass(eq=False, repr=False)
class AccuracyOnly(Estimator):
    metrics: MetricSpecs = ("accuracy",)

    needs: ClassVar[Needs] = Needs(problems=CLASSIFIERS)

    @classmethod
    def supports(cls, metric: Metric) -> bool:
        return metric.name == "accuracy"
