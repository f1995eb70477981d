"""Switch off each tuned mechanism of the label-free estimators in turn, and print what changes.

It uses tuning data only: synthetic rows, and the six tuned streams with a LightGBM model, in time order, shuffled,
and resampled by their features. It needs `pip install ".[streams]"`, and about five CPU minutes.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from scipy.special import ndtri
from sizes import STREAM_ROWS, TINY, few, streams
from threadpoolctl import threadpool_limits

from pape import PAPE, DoublyRobust, Tracker
from pape.estimators import doubly_robust, plug_in
from pape.experiments.datasets.dataset import PRODUCTION, REFERENCE
from pape.experiments.datasets.streams import TUNED_ON, Stream
from pape.experiments.datasets.world import MulticlassWorld, RegressionWorld, World
from pape.experiments.models import families
from pape.experiments.models.monitored import MonitoredModel
from pape.learners import partitions, tilts
from pape.shift import diagnostics, raking, score_check
from pape.tracking import loss_likelihood
from pape.uncertainty import error_model, forecast

ALPHA = 0.05
WORLDS = {"binary": World(), "multiclass": MulticlassWorld(), "regression": RegressionWorld()}
NOTICES = ["outside_support", "scores_changed", "cannot_tell"]


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


def _all_relevant(features: np.ndarray, *arguments: Any) -> np.ndarray:
    return np.ones((1, features.shape[1]))


class Switch(NamedTuple):
    """Setting `owner.attribute` to `off` takes the mechanism out. Without an owner, it is the estimator's setting."""

    owner: Any
    attribute: str
    off: Any


SWITCHES = {
    "correction": Switch(None, "correction_sd", 0),
    "correction: shrinkage": Switch(None, "correction_sd", 1e3),
    "raking: test of each margin": Switch(raking, "_MIN_Z", 0),
    "raking: floor for sparse cells": Switch(raking, "_MIN_EXPECTED_COUNT", 1e-9),
    "raking: shrinkage": Switch(raking, "_prior_rows", _returning(1e-6)),
    "raking: pairs": Switch(raking, "_RAKED_PAIRS", 0),
    "interval: reference noise": Switch(error_model, "_reference_noise", _returning(0)),
    "interval: score bins": Switch(error_model, "_MAX_BINS", 1),
    "interval: adaptation error": Switch(error_model, "_ROWS_TO_ADAPT", 0),
    "interval: cap near 0 and 1": Switch(error_model, "_MAX_RELATIVE_ERROR", 1e99),
    "interval: out-of-support error": Switch(error_model, "_SHARE_OF_GAP", 0),
    "interval: relevance of features": Switch(error_model, "explained_shares", _all_relevant),
    "interval: margin of relevance": Switch(partitions, "_NULL_SDS", 0),
    "support: least excess": Switch(diagnostics, "_SUPPORT_MIN_EXCESS", 0),
    "support: binomial test": Switch(diagnostics, "_SUPPORT_MAX_P_VALUE", 1),
    "support: pairs": Switch(diagnostics, "_MIN_EXPECTED_ROWS", np.inf),
    "support: least expected count": Switch(diagnostics, "_MIN_EXPECTED_ROWS", 0),
    "scores: fixed tolerance": Switch(score_check, "_TOLERATED_DISTANCE", 0),
    "scores: tolerance for shift": Switch(score_check, "_TOLERATED_PER_SHIFT", 0),
    "scores: tolerance for noise": Switch(score_check, "_TOLERATED_NOISE", 0),
    "cannot_tell: cap on the rows": Switch(plug_in, "_MAX_ROWS_FOR_RATIO", np.inf),
    "cannot_tell: negligible": Switch(plug_in, "_NEGLIGIBLE_ERROR", 0),
    "interval: grid of confusion matrices": Switch(forecast, "CellMetric", type(None)),
    "interval: prior row": Switch(error_model, "_PRIOR_ROWS", 0),
    "tilt: scale of rare classes": Switch(tilts, "_RARITY_SCALE", 0),
    "tilt: temperature": Switch(tilts, "_TEMPERATURE_SCALE", 0),
    "tilt: predicted class": Switch(tilts, "_PREDICTED_SCALE", 0),
    "tilt: row weights": Switch(tilts, "_WEIGHT_EXPONENT", 0),
    "labels: cap on outliers": Switch(loss_likelihood, "_CAP_PER_ROOT_ROW", 1e9),
    "labels: Newton steps": Switch(tilts, "posterior_mode", lambda at, start, _: (start, None)),
}
LABEL_FREE = ("correction", "raking", "interval", "support", "scores", "cannot_tell", "tilt")
METRICS = {
    "binary": ["accuracy", "f1", "roc_auc", "precision"],
    "multiclass": ["accuracy", "f1", "roc_auc"],
    "regression": ["mae", "rmse", "mape", "msle"],
}


class Labelled(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    scores: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.X.iloc[rows], self.y[rows], self.scores[rows])


@dataclass
class Scenario:
    name: str
    estimator: Any
    reference: Labelled
    chunks: list[tuple[str, Labelled]]
    """Each with its condition, by which the results are grouped."""
    prefixes: tuple[str, ...] = LABEL_FREE
    """Of the switches to try."""
    budget: int = 0
    """The labels that a tracker gets of each chunk."""


def _correlated(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(x2=0.8 * X["x0"] + 0.6 * X["x2"])


class Change(NamedTuple):
    """How a synthetic chunk differs from the reference."""

    condition: str
    world: dict[str, float]
    features: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    recorded: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    """A fault after the labels were drawn, which the model sees too."""


CHANGES = [
    Change("no shift", {}),
    Change("shift 1", {"shift": 1}),
    Change("shift 2", {"shift": 2}),
    Change("correlation", {}, features=_correlated),
    Change("new region", {"new_region_share": 0.25}),
    Change("broken feature", {}, recorded=lambda X: X.assign(x1=X["x1"] + 10)),
    Change("idle feature outside", {}, recorded=lambda X: X.assign(idle=X["idle"] + 9, twin=X["twin"] + 9)),
    Change("new pair", {}, recorded=lambda X: X.assign(twin=X["idle"].iloc[::-1].to_numpy())),
]


def _draw(world: World, rows: int, rng: np.random.Generator, change: Change = CHANGES[0]) -> Labelled:
    """With three idle features: two that are nearly equal, and one with many rare levels."""
    sample = world.label(change.features(replace(world, **change.world).sample(rows, rng).features), rng)
    idle = rng.normal(size=rows)
    X = sample.features.assign(idle=idle, twin=rng.normal(idle, 0.2), code=rng.zipf(1.3, rows) % 300)
    X = change.recorded(X)
    return Labelled(X, sample.labels * 1, world.scores(X, miscalibrated=True))


def synthetic_scenarios() -> Iterator[Scenario]:
    for (problem, world), rows, seed in product(few(WORLDS.items()), few([1_000, 10_000]), few([0, 1])):
        rng = np.random.default_rng([seed, rows])
        name = f"{problem}, {rows} rows, seed {seed}"
        settings = {"metrics": METRICS[problem], "problem": problem, "categorical": ["region", "code"]}
        reference = _draw(world, rows, rng)
        chunks = [
            (change.condition, _draw(world, size, rng, change))
            for change in CHANGES
            for size in ((50, 500, 3_000) if "shift" in change.condition else (2_000,))
        ]
        yield Scenario(name, DoublyRobust(**settings), reference, chunks)
        shifted = [(c, chunk) for c, chunk in chunks if c.startswith(("shift", "corr")) and len(chunk.y) > 50]
        score_alone = DoublyRobust(base_learners=(), **settings)
        yield Scenario(name, score_alone, reference, _of("score alone", shifted), ("correction", "raking"))
        if problem != "regression":  # Its loss models are boosted anew for each chunk.
            yield Scenario(name, PAPE(**settings), reference, _of("PAPE", shifted[:-1]), ("interval: ad",))
        if rows == 1_000:
            changed = [
                ("concept shift", _draw(world, 1_000, rng, Change("", {"x1_effect": 1}))) for _ in range(4)
            ]
            yield from _tracked(name, settings, reference, changed)


def _tracked(
    name: str, settings: dict[str, Any], reference: Labelled, chunks: list[tuple[str, Labelled]]
) -> Iterator[Scenario]:
    for budget in (25, 200):
        named = _of(f"Tracker, {budget} labels", chunks)
        yield Scenario(name, Tracker(**settings), reference, named, ("tilt", "labels"), budget)


def _of(method: str, chunks: list[tuple[str, Labelled]]) -> list[tuple[str, Labelled]]:
    return [(f"{condition}, {method}", chunk) for condition, chunk in chunks]


def _tilted_sample(X: pd.DataFrame, size: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Rows drawn by two of their features alone, so that the shift is a covariate shift."""
    ranks = X[rng.choice(X.columns, 2, replace=False)].rank(na_option="bottom")
    tilt = ndtri((ranks.to_numpy() - 0.5) / len(X)) @ rng.choice([-1, 1], 2) / np.sqrt(2)
    return np.argsort(-strength * tilt - rng.gumbel(size=len(X)))[:size]


def stream_scenarios() -> Iterator[Scenario]:
    for key, in_time_order in product(few(streams(TUNED_ON)), (True, False)):
        rng = np.random.default_rng(0)
        dataset = Stream(key, in_time_order, seed=0, most_rows=STREAM_ROWS).build()
        scores = MonitoredModel(families.lightgbm, {}, dataset, False).scores(dataset, dataset.outcomes.index)
        rows = Labelled(dataset.features, dataset.labels, scores)
        consecutive = [rows.take(chunk) for chunk in dataset.chunks["rows"].iloc[dataset.scored]]
        if in_time_order:
            chunks = [("streams", chunk) for chunk in consecutive[::2]]
        else:
            pool = rows.take(dataset.rows_of(PRODUCTION))
            chunks = [("no shift", chunk) for chunk in consecutive[:3]]
            chunks += [("no shift", chunk.take(np.arange(30))) for chunk in consecutive[3:6]]
            for strength in (1, 2) * 5:
                chunks.append(
                    (f"resampled {strength}", pool.take(_tilted_sample(pool.X, 1_000, strength, rng)))
                )
        settings = {
            "metrics": METRICS[dataset.problem.name],
            "categorical": dataset.categorical,
            **dataset.problem.settings,
        }
        reference = rows.take(dataset.rows_of(REFERENCE))
        yield Scenario(key, DoublyRobust(**settings), reference, chunks)
        if in_time_order:
            yield from _tracked(key, settings, reference, [("streams", chunk) for chunk in consecutive])
        else:
            resampled = _of("score alone", chunks[6:])
            score_alone = DoublyRobust(base_learners=(), **settings)
            yield Scenario(key, score_alone, reference, resampled, ("correction", "raking"))


def _memoised(function: Callable[..., Any]) -> Callable[..., Any]:
    results: dict[str, Any] = {}

    def call(*arguments: Any, **keywords: Any) -> Any:
        key = joblib.hash((arguments, keywords))
        if key not in results:
            results[key] = function(*arguments, **keywords)
        return results[key]

    return call


def _results(scenario: Scenario, chunks: list[Any], weights: list[Any]) -> Iterator[Any]:
    estimator = scenario.estimator
    for (_, (X, y, scores)), rows, ratio in zip(scenario.chunks, chunks, weights, strict=True):
        if scenario.budget:
            number = estimator.add(X, scores)
            labelled = np.random.default_rng(number).permutation(len(y))[: scenario.budget]
            estimator.label(number, labelled, y[labelled], audit=True)
            yield estimator.estimate(number)
        else:
            yield estimator._estimate(rows) if ratio is None else estimator._estimate(rows, ratio)


def measure(scenario: Scenario, names: list[str]) -> Iterator[dict[str, Any]]:
    """A record for each switch, chunk and metric. What a switch does not touch is computed once."""
    estimator = scenario.estimator.fit(*scenario.reference)
    problem, detector = estimator.problem_, estimator._detector
    examine = _memoised(detector.examine)
    chunks, truths, weights = [], [], []
    for _, (X, y, scores) in scenario.chunks:
        chunks.append(estimator._read_chunk(X, scores, None))
        truths.append(problem.realized(estimator.metrics_, chunks[-1], problem.read_labels(y)))
        weights.append(estimator.reference_weights(X) if estimator.needs.weights else None)
    model = _returning(estimator._forecaster.model) if hasattr(estimator, "_forecaster") else None
    tried = [name for name in names if name.startswith(scenario.prefixes)]
    for name in ["", *tried]:
        with ExitStack() as patches:
            if name:
                owner, attribute, off = SWITCHES[name]
                patches.enter_context(patch.object(owner or estimator, attribute, off))
            _, tilt = doubly_robust._BY_FAMILY[problem.family]
            patches.enter_context(patch.dict(doubly_robust._BY_FAMILY, {problem.family: (model, tilt)}))
            estimator._fit(estimator.reference_)
            estimator._detector = diagnostics.ShiftDetector(
                estimator.reference_.features, estimator.features_
            )
            if not name.startswith(("raking", "support")):
                estimator._detector.examine = examine
            results = list(_results(scenario, chunks, weights))
        for (condition, _), truth, result in zip(scenario.chunks, truths, results, strict=True):
            codes = {notice.code for notice in result.warnings}
            for metric, estimate in result.items():
                yield {
                    "off": name,
                    "condition": condition,
                    "scenario": scenario.name,
                    "metric": metric,
                    "error": abs(estimate.value - truth[metric]),
                    "width": estimate.upper - estimate.lower,
                    "miss": np.max([estimate.lower - truth[metric], truth[metric] - estimate.upper, 0]),
                    "shift seen": bool(result.diagnostics.drivers),
                    **{code: code in codes for code in NOTICES},
                }


def summarise(records: pd.DataFrame) -> pd.DataFrame:
    """Error, width and interval score change by a geometric mean over scenarios and metrics. All are in percent."""
    records = records.dropna().assign(
        score=lambda r: r["width"] + 2 / ALPHA * r["miss"],  # Gneiting and Raftery, 2007
        coverage=lambda r: r["miss"] == 0,
    )
    sizes = ["error", "width", "score"]
    logs = np.log(
        records.groupby(["off", "condition", "scenario", "metric"])[sizes].mean().replace(0, np.nan)
    )
    changes = logs.sub(logs.loc[""]).groupby(["off", "condition"]).mean()
    rates = records.groupby(["off", "condition"])[["coverage", "shift seen", *NOTICES]].mean()
    return 100 * np.expm1(changes).join(rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", default="", help="only the mechanisms whose name starts so")
    prefix = parser.parse_args().prefix
    names = [name for name in SWITCHES if name.startswith(prefix)]
    records, tried = [], names
    for scenario in [*synthetic_scenarios(), *stream_scenarios()]:
        records += measure(replace(scenario, chunks=few(scenario.chunks)), tried)
        if TINY:  # Each switch is tried once.
            tried = [name for name in tried if not name.startswith(scenario.prefixes)]
    table = summarise(pd.DataFrame(records))
    usual = table.loc[""]
    print("With every mechanism on", usual.iloc[:, 3:].round(1).to_string(), sep="\n")
    for name in names:
        moved = (table.loc[name] - usual).dropna().abs().max(axis=1) >= 0.05
        print(f"\nWithout {name}", table.loc[name].loc[moved.index[moved]].round(1).to_string(), sep="\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
