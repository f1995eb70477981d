"""Why a metric changed between the reference and a period."""

from pape.monitoring.explanation.account import Explanation
from pape.monitoring.explanation.attribution import Sample, explain

__all__ = ["Explanation", "Sample", "explain"]
