"""All of a run's statistics, worked out once for its tables and figures."""

import numpy as np
import pandas as pd

from pape.experiments.reporting.breakdowns import break_down
from pape.experiments.reporting.comparisons import compare_pairs, contrast_variants, rank_methods
from pape.experiments.reporting.resampling import FEWEST_DATASETS, resampling_units
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import SCENARIO
from pape.experiments.reporting.scoring import count_unscorable, metric_label, score
from pape.experiments.reporting.summary import summarize

MISSED_MARK = "†"


class Findings:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.scores = score(run)
        self.summary = summarize(run, self.scores)
        self.comparisons = compare_pairs(run, self.scores)
        self.leaderboard = rank_methods(run, self.scores, self.comparisons)
        self.variant_contrasts = contrast_variants(run, self.scores)
        self.breakdown = break_down(run, self.scores)
        self.unscorable = count_unscorable(run)

        self.metrics = self.scores.metrics
        self.methods = sorted(self.scores.methods, key=self.is_oracle)
        self.answering = [method for method in self.methods if self.scores.estimate[method].notna().any()]
        self.missed = self.scores.missed.sum()
        self.baseline = run.baseline if run.baseline in self.answering else None
        self.scenario_count = len(self.scores.cases.drop_duplicates(SCENARIO))
        self.resampling_note = _describe_resampling(self.scores.cases)

    def is_oracle(self, method: str) -> bool:
        return self.run.origin(method) == "oracle"

    def label(self, method: str) -> str:
        return f"{self.run.label(method)} {MISSED_MARK}" if self.missed[method] else self.run.label(method)

    def label_of_mean(self, method: str) -> str:
        """The label beside a mean over metrics, which must say if the method lacks some."""
        offered = self.summary.loc[self.summary["method"] == method, "metric"]
        if len(offered) in (0, len(self.metrics)):
            return self.label(method)
        return f"{self.label(method)} ({', '.join(map(metric_label, offered))} only)"

    @property
    def featured(self) -> str | None:
        """The method to show where there is room for only one: the baseline, or else the leader."""
        leaders = (method for method in self.leaderboard["method"] if method in self.answering)
        return self.baseline or next(leaders, None)

    @property
    def mean_nmae_label(self) -> str:
        return f"Mean NMAE over {', '.join(map(metric_label, self.metrics))}"

    @property
    def interval_name(self) -> str:
        return f"{100 * self.run.confidence:g}% interval"

    @property
    def extent_note(self) -> str:
        cases = self.scores.cases
        if cases.empty:
            return "Nothing was scored."
        datasets = counted(cases["dataset"].nunique(), "dataset")
        chunks = counted(len(cases.drop_duplicates([*SCENARIO, "chunk"])), "scored chunk")
        distinct = len(cases.drop_duplicates(["dataset", "chunk"]))
        pooled = f" of {sizes} sizes" if (sizes := cases["size"].nunique()) > 1 else ""
        return f"{counted(self.scenario_count, 'scenario')} of {datasets}; {chunks} ({distinct:,} distinct){pooled}."

    def notes_on(self, methods: list[str]) -> list[str]:
        """What a reader must know about the marks on these methods."""
        origins = {self.run.origin(method) for method in methods}
        notes = {
            "Ours: this project's own method, not the paper's.": "ours" in origins,
            "An oracle is given the truth, and is never ranked.": "oracle" in origins,
            f"{MISSED_MARK} Missed some cases, each charged the worst possible error.": any(
                self.missed[method] for method in methods
            ),
        }
        return [note for note, applies in notes.items() if applies]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _describe_resampling(cases: pd.DataFrame) -> str:
    unit, kind = resampling_units(cases) if len(cases) else (np.array([]), "")
    units = len(np.unique(unit))
    if units < 2:
        return "There are too few chunks for intervals."
    if kind == "datasets":
        return f"95% intervals from a paired bootstrap over {units} whole datasets."
    return (
        f"95% intervals from a paired bootstrap over {units} blocks of consecutive chunks, as there are "
        f"fewer than {FEWEST_DATASETS} datasets: they speak for this data and its reference only."
    )
