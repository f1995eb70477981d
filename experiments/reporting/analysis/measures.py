"""How well each method did on a set of cases: its error, its intervals and its alerts."""

import numpy as np
import pandas as pd

from pape.experiments.reporting.analysis.cases import Scores
from pape.experiments.reporting.run_format import SCENARIO

NMAE = ["nmae", "nmae_lower", "nmae_upper"]
SUMMARY_COLUMNS = [
    *["method", "metric", "nmae", "nrmse", "mae", "rmse", "bias", "coverage", "width", "interval_score"],
    *["missing_share", "nmae_lower", "nmae_upper", "nmae_answered", "mean_rank", "warned_share"],
    *["drops", "drops_caught", "false_alerts", "cases"],
]


def summarize(scores: Scores, ranked: list[str]) -> pd.DataFrame:
    """A row for each method and each metric that it offers."""
    parts = [_of_one_metric(part, ranked).assign(metric=metric) for metric, part in scores.by_metric.items()]
    if not parts:
        return pd.DataFrame(columns=SUMMARY_COLUMNS)
    summary = pd.concat(parts).rename_axis("method").reset_index()
    in_display_order = np.argsort(pd.Index(scores.methods).get_indexer(summary["method"]), kind="stable")
    return summary.iloc[in_display_order][SUMMARY_COLUMNS].reset_index(drop=True)


def _of_one_metric(scores: Scores, ranked: list[str]) -> pd.DataFrame:
    table = measure(scores).assign(
        nrmse=np.sqrt(scores.average(scores.loss**2)),
        mae=scores.average(scores.absolute_error),
        rmse=np.sqrt(scores.average(scores.absolute_error**2)),
        bias=scores.error.mean(),
        mean_rank=scores.loss[[key for key in ranked if key in scores.complete_methods]].rank(axis=1).mean(),
    )
    return table[table["cases"] > 0]


def measure(scores: Scores) -> pd.DataFrame:
    """A missed case counts as an interval that missed, and as the wrong call on an alert."""
    offered = scores.offered
    dropped = scores.cases["dropped"]
    intervals = pd.DataFrame([scores.bootstrap.nmae(key)[:3] for key in scores.methods], scores.methods, NMAE)
    return intervals.assign(
        nmae=scores.average(scores.loss),
        nmae_answered=scores.average(scores.error.abs()),
        missing_share=share(scores.missed, offered),
        coverage=scores.covered.mean(),
        lowest_coverage=scores.covered.groupby(scores.cases["dataset"]).mean().min(),
        width=scores.average((scores.upper - scores.lower).div(scores.cases["se"], axis=0)),
        interval_score=scores.average(scores.interval_score),
        warned_share=share(scores.warned, offered),
        drops=offered[dropped].sum(),
        drops_caught=share((scores.alert & ~scores.missed)[dropped], offered[dropped]),
        false_alerts=share((scores.alert | scores.missed)[~dropped], offered[~dropped]),
        cases=offered.sum(),
    )


def measure_verdicts(scores: Scores) -> pd.DataFrame:
    """How often a whole chunk, or a whole scenario, gets each verdict. Errors are plain means of cases."""
    chunk, scenario = (scores.cases.groupby(keys).ngroup() for keys in ([*SCENARIO, "chunk"], SCENARIO))

    def share_of(group: pd.Series, flags: pd.DataFrame) -> pd.Series:
        return share(flags.groupby(group).any(), scores.offered.groupby(group).any())

    measures = {
        "alert_share": share_of(chunk, scores.alert),
        "concept_shift_share": scores.concept_shift.groupby(scenario).max().mean(),
        "cannot_tell_share": share_of(chunk, scores.cannot_tell),
        "nmae_cannot_tell": scores.loss[scores.cannot_tell].mean(),
        "nmae_can_tell": scores.loss[~scores.cannot_tell].mean(),
    }
    return pd.DataFrame(measures)


def share(flags: pd.DataFrame, among: pd.DataFrame) -> pd.Series:
    return flags.sum() / among.sum()


def measure_datasets(scores: Scores) -> pd.DataFrame:
    """A row for each dataset, metric and column of `scores` that offers it."""
    groups = [scores.cases[name] for name in ("problem", "dataset", "tuned", "metric")]
    values = {
        "nmae": scores.loss,
        "nrmse": scores.loss**2,
        "coverage": scores.covered,
        "interval_score": scores.interval_score,
    }
    by_key = {name: frame.groupby(groups).mean().stack(future_stack=True) for name, frame in values.items()}
    means = pd.DataFrame(by_key)
    means = means.dropna(subset="nmae").rename_axis([*means.index.names[:-1], "key"])
    return means.assign(nrmse=np.sqrt(means["nrmse"])).reset_index()
