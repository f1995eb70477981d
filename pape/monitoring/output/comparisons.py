"""A difference between two models, in words."""

from pape.comparison.verdicts import Difference
from pape.monitoring.output.phrases import count


def describe_difference(metric: str, difference: Difference, has_labels: bool) -> str:
    """Of the new model."""
    if difference.verdict == "undefined":
        return f"{metric} is undefined for one of the models."
    if difference.verdict == "same":
        return f"{metric} is the same, whatever the other labels are."
    value, lower, upper = (f"{one:+z.3g}" for one in (difference.value, difference.lower, difference.upper))
    figures = (
        f"{value} (exactly)" if difference.lower == difference.upper else f"{value} ({lower} to {upper})"
    )
    if difference.verdict != "undecided":
        return f"{metric} is {difference.verdict}, by {figures}."
    if not has_labels:
        return f"{metric} is undecided: until there are labels, it may differ by {lower} to {upper}."
    needed = count(difference.labels_needed, "more chosen label")
    return f"{metric} is undecided, at {figures}. If that estimate is right, about {needed} would decide it."
