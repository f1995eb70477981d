"""The statistics of one set of cases under one label policy, each worked out when it is first wanted."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pape.experiments.reporting.analysis.breakdowns import break_down
from pape.experiments.reporting.analysis.cases import Scores
from pape.experiments.reporting.analysis.comparisons import (
    MEAN,
    compare_pairs,
    contrast_ablations,
    rank_methods,
)
from pape.experiments.reporting.analysis.measures import summarize
from pape.experiments.reporting.policy import Policy
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.view import View

_USUAL_BASELINES = ("pape", "cbpe", "dle", "test_set")


@dataclass(eq=False)
class Findings:
    run: Run
    view: View
    scores: Scores  # a column for each method, under its own key
    costs: pd.DataFrame
    policy: Policy  # of the methods that use labels
    problem: str  # empty if the run has only one

    @property
    def metrics(self) -> list[str]:
        return self.scores.metrics

    def is_oracle(self, method: str) -> bool:
        return self.run.origin(method) == "oracle"

    @cached_property
    def methods(self) -> list[str]:
        return sorted(self.scores.methods, key=self.is_oracle)

    @cached_property
    def contestants(self) -> list[str]:
        return [method for method in self.methods if not self.is_oracle(method)]

    @cached_property
    def answering(self) -> list[str]:
        return [method for method in self.methods if self.scores.estimate[method].notna().any()]

    @cached_property
    def missed(self) -> dict[str, int]:
        return self.scores.missed.sum().to_dict()

    @cached_property
    def lacks_datasets(self) -> dict[str, bool]:
        """For each method: are there datasets on which it does not offer a metric that it offers elsewhere?"""
        by_metric = self.scores.offered.groupby(self.scores.cases["metric"])
        return (by_metric.any() & ~by_metric.all()).any().to_dict()

    @cached_property
    def ranked_on(self) -> Scores:
        """The cases of any mean over metrics: only the metrics of the reader's focus, so that it is ranked."""
        return self.scores.on_metrics_of([] if self.view.metrics else [self.view.focus])

    @cached_property
    def ranking(self) -> list[str]:
        """The methods that can be ranked, best first."""
        complete = [method for method in self.contestants if method in self.ranked_on.complete_methods]
        return list(self.ranked_on.average(self.ranked_on.loss[complete]).sort_values(kind="stable").index)

    @cached_property
    def baseline(self) -> str | None:
        wanted = (self.view.baseline, self.run.baseline, *_USUAL_BASELINES)
        return next((method for method in wanted if method in self.answering), None)

    @cached_property
    def focus(self) -> str | None:
        """The method in the spotlight: the one named, or the best of the user's, or of ours, trackers first."""
        answering = [method for method in [*self.ranking, *self.methods] if method in self.answering]
        own = [key for origin in ("user", "ours") for key in answering if self.run.origin(key) == origin]
        own.sort(key=lambda key: self.run.origin(key) == "ours" and not self.run.uses_labels(key))
        return next(
            (key for key in [self.view.focus, *own, self.baseline, *answering] if key in answering), None
        )

    @cached_property
    def subjects(self) -> list[str]:
        """The methods that are tested against all others. If the reader names none, that is every method."""
        named = [method for method in (self.view.focus, self.view.baseline) if method in self.methods]
        return list(dict.fromkeys([*named, *self.ranking[:1]])) if named else self.contestants

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summarize(self.scores, self.contestants)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        families = {MEAN: self.ranked_on} | self.scores.by_metric
        return compare_pairs(families, self.contestants, self.baseline, set(self.subjects))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        pairs = self.comparisons
        paired = pairs[(pairs["metric"] == MEAN) & (pairs["against"] == self.baseline)]
        return rank_methods(self.ranked_on, self.contestants, paired, self.costs)

    @cached_property
    def ablations(self) -> pd.DataFrame:
        return contrast_ablations(self.run, self.ranked_on, self.baseline)

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        return break_down(self.ranked_on, self.baseline)
