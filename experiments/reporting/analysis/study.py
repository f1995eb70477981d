"""A whole run as a reader asked to see it: cut by problem, with its label policies and its variants."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from pape.errors import InputError
from pape.experiments.reporting.analysis.cases import Scores, count_unscorable, score
from pape.experiments.reporting.analysis.findings import Findings
from pape.experiments.reporting.analysis.measures import measure_datasets
from pape.experiments.reporting.analysis.policies import ALL, EITHER, labels_needed, measure_policies
from pape.experiments.reporting.analysis.selection import compare_variants, split_for_selection
from pape.experiments.reporting.policy import NO_LABELS, Policy, entries_of
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import POLICY, SCENARIO
from pape.experiments.reporting.view import View, methods_called, not_among, renamed


class Study:
    """`parts` holds the findings of each problem, under the first label policy. Methods cover different
    problems, so `overall`, which spans them, holds only the methods that cover them all.
    """

    def __init__(self, run: Run, **options: Any) -> None:
        self.view = View.of(run, **options)
        self.run = renamed(run, self.view.names)
        run = self._with_named_metrics(run)
        self.unscorable = count_unscorable(run.estimates)
        self._selecting, self.scores = split_for_selection(score(run), self.view.select_on)
        self.methods = self._named_methods()
        entries = [entry for entry in entries_of(run.estimates)[1] if entry[0] in self.methods]
        self.label_users = {method for method, policy in entries if policy != NO_LABELS}
        self.label_users |= {key for key in self.methods if run.uses_labels(key)}
        self.policies = self._named_policies({policy for key, policy in entries if key in self.label_users})

        self.idle = self._idle_entries()

        self.variants = self._compare_variants()
        if self.view.select_on:
            rejected = set(self.variants.loc[~self.variants["selected"], "method"])
            self.methods = [method for method in self.methods if method not in rejected]
        self.view = replace(
            self.view, focus=self._one(self.view.focus), baseline=self._one(self.view.baseline)
        )

        scores = self.scores.of_methods(self.columns(self.policies[0]))
        problems = sorted(scores.cases["problem"].unique())
        self.parts = [
            self._findings(scores.where(scores.cases["problem"] == name), name if len(problems) > 1 else "")
            for name in problems
        ]
        self.overall = self.parts[0] if len(problems) == 1 else None
        ranked_on = scores.on_metrics_of([] if self.view.metrics else [self.view.focus])
        if ranked_on.cases["problem"].nunique() == len(problems):
            scores = ranked_on
        if len(problems) > 1 and scores.complete_methods:
            complete = scores.of_methods({key: key for key in scores.complete_methods})
            self.overall = self._findings(complete, ALL)

    def columns(self, policy: Policy) -> dict[str, str]:
        """The column of `scores` for each method under a policy. Label-free methods stand beside them all."""
        keys = {key: policy.key(key) if key in self.label_users else key for key in self.methods}
        return {
            method: key for method, key in keys.items() if key in self.scores.offered and key not in self.idle
        }

    @property
    def every_findings(self) -> list[Findings]:
        return [self.overall, *self.parts] if self.overall and len(self.parts) > 1 else self.parts

    @cached_property
    def focus(self) -> str | None:
        """The method that the others' need for labels is set against."""
        users = [key for key in self.methods if key in self.label_users]
        own = [key for origin in ("user", "ours") for key in users if self.run.origin(key) == origin]
        return next(
            filter(None, [self.view.focus, *own, *(part.focus for part in self.every_findings)]), None
        )

    @cached_property
    def by_policy(self) -> pd.DataFrame:
        return measure_policies(
            self.scores, {policy: self.columns(policy) for policy in self.policies}, self.focus
        )

    @cached_property
    def labels_needed(self) -> pd.DataFrame:
        return labels_needed(self.by_policy[self.by_policy["method"].isin(self.label_users)], self.focus)

    @cached_property
    def by_dataset(self) -> pd.DataFrame:
        entries = [
            (key, method, (policy if method in self.label_users else NO_LABELS).name)
            for policy in self.policies
            for method, key in self.columns(policy).items()
        ]
        names = pd.DataFrame(entries, columns=["key", "method", "labels"]).drop_duplicates()
        return names.merge(measure_datasets(self.scores)).drop(columns="key")

    def label(self, method: str) -> str:
        return "CBPE or DLE" if method == EITHER else self.run.label(method)

    def is_oracle(self, method: str) -> bool:
        return method != EITHER and self.run.origin(method) == "oracle"

    def _with_named_metrics(self, run: Run) -> Run:
        if not self.view.metrics:
            return run
        present = list(run.estimates["metric"].unique())
        if unknown := [name for name in self.view.metrics if name not in present]:
            raise not_among("metric", unknown[0], present)
        return replace(run, estimates=run.estimates[run.estimates["metric"].isin(self.view.metrics)])

    def _named_methods(self) -> list[str]:
        view, every = self.view, list(self.run.manifest["methods"])
        names = [*view.methods, *filter(None, [view.focus, view.baseline])]
        named = [key for name in names for key in methods_called(name, self.run)]
        return list(dict.fromkeys(named)) if view.methods else every

    def _named_policies(self, present: set[Policy]) -> list[Policy]:
        policies = sorted(present or [NO_LABELS], key=lambda policy: policy.order)
        choices = {policy.setting: policy for policy in [NO_LABELS, *policies]}
        spellings = choices | {policy.name: policy for policy in policies}
        if unknown := [name for name in self.view.labels if name not in spellings]:
            raise not_among("label policy", unknown[0], choices)
        return list(dict.fromkeys(spellings[name] for name in self.view.labels)) or policies

    def _idle_entries(self) -> set[str]:
        """Peers under a policy that is not theirs: with no labels at all, or repeating an earlier column."""
        peers = [
            key for key in self.methods if key in self.label_users and self.run.origin(key) == "literature"
        ]
        seen, idle = set(), set()
        for policy in [NO_LABELS, *self.policies] if len(self.policies) > 1 else []:
            for key in (key for key in map(policy.key, peers) if key in self.scores.estimate):
                answers = self.scores.estimate[key].to_numpy().tobytes()
                if policy == NO_LABELS or answers in seen:
                    idle.add(key)
                seen.add(answers)
        return idle

    def _compare_variants(self) -> pd.DataFrame:
        """A variant is judged under the first policy that it ran under."""
        columns = {key: column for p in self.policies[::-1] for key, column in self.columns(p).items()}
        sizes = Counter(map(self.run.family, columns))
        varied = {
            key: columns[key] for key in self.methods if key in columns and sizes[self.run.family(key)] > 1
        }
        if self.view.select_on and not varied:
            raise InputError("No method has variants to select from. Merge the runs of a --multirun first.")
        selecting = self._selecting.of_methods(varied) if self._selecting else None
        return compare_variants(self.run, self.scores.of_methods(varied), selecting)

    def _one(self, name: str | None) -> str | None:
        """A name that stands for several variants means the selected one."""
        if name is None:
            return None
        keys = methods_called(name, self.run)
        selected = set(self.variants.loc[self.variants["selected"], "method"])
        kept = [key for key in keys if key in self.methods and (len(keys) == 1 or key in selected)]
        if not kept or not any(kept[0] in self.columns(policy) for policy in self.policies):
            raise InputError(
                f"{name} has no estimates here: it was skipped, or another variant was selected."
            )
        return kept[0]

    def _findings(self, scores: Scores, problem: str) -> Findings:
        scores = scores.of_methods({key: key for key in scores.methods if scores.offered[key].any()})
        policy = self.policies[0]
        costs = self.run.costs.merge(scores.cases[SCENARIO].drop_duplicates())
        own = pd.DataFrame([[getattr(policy, name) for name in POLICY]], columns=POLICY).astype(
            {"delay": float}
        )
        uses_labels = costs["method"].isin(self.label_users)
        costs = pd.concat([costs[~uses_labels], costs[uses_labels].merge(own)])
        return Findings(self.run, self.view, scores, costs, policy, problem)
