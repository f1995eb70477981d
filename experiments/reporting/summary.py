"""One row of statistics for each method and metric: the contents of summary.csv."""

import numpy as np
import pandas as pd

from pape.experiments.reporting.resampling import Bootstrap
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.scoring import Scores

ALERT_DROP = 3  # standard errors below the reference

COLUMNS = [
    *["method", "metric", "nmae", "nrmse", "mae", "rmse", "bias", "coverage", "width", "interval_score"],
    *["missing_share", "nmae_lower", "nmae_upper", "nmae_answered", "mean_rank", "warned_share"],
    *["drops", "drops_caught", "false_alerts", "cases"],
]


def summarize(run: Run, scores: Scores) -> pd.DataFrame:
    """A method has no row for a metric that it does not offer."""
    parts = [
        _summarize_metric(run, scores.of_metric(metric)).assign(metric=metric) for metric in scores.metrics
    ]
    if not parts:
        return pd.DataFrame(columns=COLUMNS)
    summary = pd.concat(parts).rename_axis("method").reset_index()
    in_display_order = np.argsort(pd.Index(scores.methods).get_indexer(summary["method"]), kind="stable")
    return summary.iloc[in_display_order][COLUMNS].reset_index(drop=True)


def _summarize_metric(run: Run, scores: Scores) -> pd.DataFrame:
    absolute = scores.loss.mul(scores.cases["se"], axis=0)
    bootstrap = Bootstrap(scores.cases, scores.loss)
    intervals = [bootstrap.nmae(method) for method in scores.methods]
    ranked = [method for method in scores.methods if run.origin(method) != "oracle"]
    statistics = {
        "nmae": scores.loss.mean(),
        "nrmse": np.sqrt((scores.loss**2).mean()),
        "mae": absolute.mean(),
        "rmse": np.sqrt((absolute**2).mean()),
        "bias": scores.error.mean(),
        "missing_share": scores.missed.mean(),
        "nmae_lower": pd.Series([interval.lower for interval in intervals], scores.methods),
        "nmae_upper": pd.Series([interval.upper for interval in intervals], scores.methods),
        "nmae_answered": scores.error.abs().mean(),
        "mean_rank": scores.loss[ranked].rank(axis=1).mean(),
        "warned_share": scores.warned.mean(),
        "cases": len(scores.cases),
        **_interval_quality(scores, run.confidence),
        **_alert_quality(scores),
    }
    return pd.DataFrame(statistics, index=scores.methods)[scores.offered.any()]


def _interval_quality(scores: Scores, confidence: float) -> dict[str, pd.Series]:
    """Width and Winkler's interval score are in standard errors, like NMAE."""
    realized, se = scores.cases["realized"], scores.cases["se"]
    penalty = 2 / (1 - confidence)
    width = (scores.upper - scores.lower).div(se, axis=0)
    too_high = scores.lower.sub(realized, axis=0).clip(lower=0)
    too_low = scores.upper.rsub(realized, axis=0).clip(lower=0)
    winkler = width + penalty * (too_high + too_low).div(se, axis=0)
    covered = scores.covered
    withheld = covered.notna() & width.isna()
    return {
        "coverage": covered.mean(),
        "width": width.mean(),
        "interval_score": winkler.mask(withheld, penalty * scores.cases["worst_loss"], axis=0).mean(),
    }


def _alert_quality(scores: Scores) -> dict[str, pd.Series | int]:
    """A missed case counts as the wrong call, whichever that is."""
    limit = scores.cases["reference"] - ALERT_DROP * scores.cases["se"]
    dropped, held = scores.cases["realized"] <= limit, scores.cases["realized"] > limit
    called = scores.estimate.le(limit, axis=0)
    return {
        "drops": int(dropped.sum()),
        "drops_caught": called[dropped].mean(),
        "false_alerts": (called | scores.missed)[held].mean(),
    }
