"""Methods against each other: paired tests, win rates and the leaderboard."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import special

from pape.experiments.reporting.resampling import Bootstrap
from pape.experiments.reporting.run import Run
from pape.experiments.reporting.scoring import Scores

MEAN = "mean"  # stands in the column `metric` for the mean over all metrics
CHANGE = ["change", "change_lower", "change_upper"]
COMPARISON_COLUMNS = ["metric", "method", "against", *CHANGE, "p_value", "p_holm", "win_rate", "p_paper"]
LEADERBOARD_COLUMNS = [
    *["method", "rank", "nmae", "nmae_lower", "nmae_upper", *CHANGE, "p_holm", "win_rate"],
    *["mean_rank", "coverage", "missing_share", "seconds_per_chunk"],
]


def compare_pairs(run: Run, scores: Scores) -> pd.DataFrame:
    """Every pair of methods, on the mean over the metrics and on each metric."""
    families = {MEAN: scores} | {metric: scores.of_metric(metric) for metric in scores.metrics}
    rows = [row for metric, part in families.items() for row in _compare_family(run, part, metric)]
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _compare_family(run: Run, scores: Scores, metric: str) -> list[dict]:
    # The baseline comes first, so that it is always the one compared against.
    methods = sorted(scores.complete_methods, key=lambda method: method != run.baseline)
    if len(methods) < 2:
        return []
    bootstrap = Bootstrap(scores.cases, scores.loss)
    tested, with_oracle = [], []
    for against, method in itertools.combinations(methods, 2):
        ratio = bootstrap.ratio(method, against)
        ours, theirs = scores.loss[method].to_numpy(), scores.loss[against].to_numpy()
        row = {
            "metric": metric,
            "method": method,
            "against": against,
            **dict(zip(CHANGE, ratio.as_change(), strict=True)),
            "p_value": ratio.p_value,
            "win_rate": np.mean(ours < theirs) + np.mean(ours == theirs) / 2,
            "p_paper": math.nan if metric == MEAN else paired_t_test(theirs, ours),
        }
        if "oracle" not in (run.origin(method), run.origin(against)):
            tested.append(row)
        elif against == run.baseline:
            with_oracle.append(row)
    for row, corrected in zip(tested, holm(np.array([row["p_value"] for row in tested])), strict=True):
        row["p_holm"] = corrected
    return tested + with_oracle


def paired_t_test(smaller: np.ndarray, larger: np.ndarray) -> float:
    """The paper's test: one-sided, for `smaller` having the lower mean, with pairs taken as independent."""
    if len(smaller) < 2:
        return math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = smaller - larger
        statistic = difference.mean() / difference.std(ddof=1) * math.sqrt(len(difference))
    return special.stdtr(len(difference) - 1, statistic)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction, which bounds the chance of any false finding among all the tests."""
    order = np.argsort(p_values)  # NaN sorts last, and so spoils no other value
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def rank_methods(run: Run, scores: Scores, comparisons: pd.DataFrame) -> pd.DataFrame:
    """The leaderboard. Oracles and methods that lack a metric follow the others, with no rank."""
    complete = scores.complete_methods
    ranked = [method for method in complete if run.origin(method) != "oracle"]
    board = pd.DataFrame(index=pd.Index(scores.methods, name="method"), columns=LEADERBOARD_COLUMNS[1:])
    board = board.astype(float)
    if complete:
        bootstrap = Bootstrap(scores.cases, scores.loss)
        for method in complete:
            nmae = bootstrap.nmae(method)
            board.loc[method, ["nmae", "nmae_lower", "nmae_upper"]] = nmae.value, nmae.lower, nmae.upper

    paired = comparisons[(comparisons["metric"] == MEAN) & (comparisons["against"] == run.baseline)]
    costs = run.costs.groupby("method")[["chunks", "fit_seconds", "estimate_seconds"]].sum()
    board = board.assign(
        **paired.set_index("method")[[*CHANGE, "p_holm", "win_rate"]].astype(float),
        rank=board.loc[ranked, "nmae"].rank(method="min"),
        mean_rank=scores.loss[ranked].rank(axis=1).mean(),
        coverage=scores.covered.mean(),
        missing_share=scores.missed.sum() / scores.offered.sum(),
        seconds_per_chunk=(costs["fit_seconds"] + costs["estimate_seconds"])
        / costs["chunks"].where(costs["chunks"] > 0),
    )
    order = sorted(
        scores.methods,
        key=lambda method: (run.origin(method) == "oracle", np.nan_to_num(board["rank"][method], nan=np.inf)),
    )
    return board.loc[order].reset_index()


def contrast_variants(run: Run, scores: Scores) -> pd.DataFrame:
    """Each variant's mean NMAE against that of the method it varies. Ours is set against the baseline."""
    complete = scores.complete_methods
    variants = [method for method in complete if run.origin(method) == "variant" or run.parent(method)]
    rows = []
    if variants:
        bootstrap = Bootstrap(scores.cases, scores.loss)
        for method in variants + [method for method in complete if run.origin(method) == "ours"]:
            against = run.parent(method) or run.baseline
            if against is not None and against in complete and against != method:
                change = bootstrap.ratio(method, against).as_change()
                rows.append((method, against, bootstrap.nmae(method).value, *change))
    types = {"method": str, "against": str} | dict.fromkeys(["nmae", *CHANGE], float)
    return pd.DataFrame(rows, columns=list(types)).astype(types)
