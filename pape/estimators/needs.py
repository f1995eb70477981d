"""What a method declares of itself. It can be read without loading scikit-learn."""

from dataclasses import dataclass

PROBLEMS = ("binary", "multiclass", "regression")
CLASSIFIERS = ("binary", "multiclass")


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a method asks of whoever runs it."""

    problems: tuple[str, ...] = PROBLEMS
    """Those that it can estimate."""
    features: bool = False
    """It uses them. Where there are none, the scores stand in."""
    more_than_scores: bool = False
    """It has nothing to say unless there are features."""
    model: bool = False
    """The monitored model itself, as `fit`'s argument `model`."""
    labels: bool = False
    """Production's labels, or any other state: it is run in order, by `add`, `label` and `estimate`."""
    time_order: bool = False
    """It takes the reference's order for time, so it gets rows that have no time in random order."""
    weights: bool = False
    """A density ratio that may be shared with other methods, as `estimate`'s argument `weights`."""
    label_times: bool = False
    """It has nothing to say unless labels come with their times."""
    other_models: int = 0
    """The scores of at least so many other models on the same rows, as `other_scores` in `fit` and `estimate`."""
    truth: bool = False
    """More than any label policy reveals: it is an oracle."""
    effort: float = 0.15
    """Rough CPU seconds a chunk, for a million reference rows. It stands in where no cost was measured."""
