"""Line up every method's estimates on the same cases, and measure their errors."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from pape.errors import InputError
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.run_format import CASE, CHUNK, SCENARIO

_SHARES = ["accuracy", "average_precision", "balanced_accuracy", "f1", "precision", "recall", "roc_auc"]
METRIC_RANGES = dict.fromkeys([*_SHARES, "specificity"], (0.0, 1.0)) | {"mcc": (-1.0, 1.0)}
_METRIC_LABELS = {"f1": "F1", "mcc": "MCC", "roc_auc": "AUROC"}
_PUBLISHED_ORDER = ["accuracy", "roc_auc", "f1"]


def metric_label(metric: str) -> str:
    return _METRIC_LABELS.get(metric, metric.replace("_", " ").capitalize())


@dataclass(frozen=True)
class Scores:
    """A case is one metric of one model on one chunk.

    `cases` describes them. The other frames have the same rows, and a column for each method.
    """

    cases: pd.DataFrame
    estimate: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    warned: pd.DataFrame
    offered: pd.DataFrame  # does the method estimate this case's metric at all?
    error: pd.DataFrame  # signed, in standard errors; NaN without an answer
    loss: pd.DataFrame  # absolute, in standard errors; the worst possible for a missed case

    @property
    def methods(self) -> list[str]:
        return list(self.loss.columns)

    @property
    def metrics(self) -> list[str]:
        present = set(self.cases["metric"].unique())
        return [name for name in _PUBLISHED_ORDER if name in present] + sorted(present - {*_PUBLISHED_ORDER})

    @property
    def missed(self) -> pd.DataFrame:
        return self.offered & self.estimate.isna()

    @property
    def covered(self) -> pd.DataFrame:
        """1 where the interval holds the realized value, else 0; NaN for a method without intervals."""
        realized = self.cases["realized"]
        inside = self.lower.le(realized, axis=0) & self.upper.ge(realized, axis=0)
        return inside.astype(float).where(_anywhere_in_metric(self.lower.notna(), self.cases))

    @property
    def complete_methods(self) -> list[str]:
        """Those that offer every metric. Only their means over the metrics can be compared."""
        return [method for method in self.methods if len(self.cases) and self.offered[method].all()]

    def mean_over_metrics(self, values: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        """The mean of `values` in each group of cases, with the same weight for every metric."""
        by_metric = values.groupby([self.cases[key] for key in [*by, "metric"]], dropna=False).mean()
        return by_metric.groupby(by, dropna=False).mean()

    def where(self, keep: pd.Series) -> Self:
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))

    def of_metric(self, metric: str) -> Self:
        return self.where(self.cases["metric"] == metric)


def score(run: Run) -> Scores:
    """Score the cases that have a realized value and a positive standard error."""
    rows = run.estimates[_scorable(run.estimates)]
    methods = list(run.manifest["methods"])
    case = rows.groupby(CASE).ngroup().to_numpy()
    column = pd.Index(methods).get_indexer(rows["method"])
    if pd.Index(case * len(methods) + column).has_duplicates:
        raise InputError("The estimates hold more than one row for the same method, chunk and metric.")
    cases = _describe(rows.iloc[np.unique(case, return_index=True)[1]], run)

    def spread(values: pd.Series | bool, absent: float | bool) -> pd.DataFrame:
        grid = np.full((len(cases), len(methods)), absent)
        grid[case, column] = values
        return pd.DataFrame(grid, columns=methods)

    answered = np.isfinite(rows["estimate"])
    bounded = answered & rows["lower"].notna() & rows["upper"].notna()
    estimate = spread(rows["estimate"].where(answered), np.nan)
    error = estimate.sub(cases["realized"], axis=0).div(cases["se"], axis=0)
    offered = _anywhere_in_metric(spread(True, False), cases)
    return Scores(
        cases=cases,
        estimate=estimate,
        lower=spread(rows["lower"].where(bounded), np.nan),
        upper=spread(rows["upper"].where(bounded), np.nan),
        warned=spread(rows["warned"], False),
        offered=offered,
        error=error,
        loss=error.abs().mask(offered & estimate.isna(), cases["worst_loss"], axis=0),
    )


def count_unscorable(run: Run) -> int:
    return len(run.estimates[~_scorable(run.estimates)].drop_duplicates(CASE))


def _scorable(estimates: pd.DataFrame) -> pd.Series:
    return np.isfinite(estimates["realized"]) & np.isfinite(estimates["se"]) & (estimates["se"] > 0)


def _anywhere_in_metric(flags: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    return flags.groupby(cases["metric"]).transform("any").astype(bool)


def _describe(rows: pd.DataFrame, run: Run) -> pd.DataFrame:
    cases = (
        rows[[*CASE, "realized", "se", "reference"]]
        .merge(run.scenarios[[*SCENARIO, "task", "state"]].drop_duplicates(SCENARIO), "left", on=SCENARIO)
        .merge(run.chunks.drop_duplicates(CHUNK), "left", on=CHUNK)
        .fillna({"task": "", "state": "", "condition": ""})
    )
    lowest = cases["metric"].map({name: low for name, (low, _) in METRIC_RANGES.items()}).astype(float)
    highest = cases["metric"].map({name: high for name, (_, high) in METRIC_RANGES.items()}).astype(float)
    farthest = np.maximum(cases["realized"] - lowest, highest - cases["realized"]).fillna(np.inf)
    return cases.assign(
        worst_loss=farthest / cases["se"], change=(cases["realized"] - cases["reference"]) / cases["se"]
    )
