"""How the tracker follows a model that breaks, beside a tracker that allows for no jumps and a CUSUM.

    python benchmarks/breaks.py            # about 6 CPU minutes

The rows are the fifteen streams, shuffled so that nothing drifts, with LightGBM as the monitored model. Each chunk has
25 random labels. The breaks are synthetic, and come after 12 of the 24 chunks. Errors are in standard errors.
"""

import argparse
import copy
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sizes import STREAM_ROWS, sized, streams
from threadpoolctl import threadpool_limits

from pape import DriftPrior, Tracker
from pape.experiments.datasets.dataset import REFERENCE
from pape.experiments.datasets.streams import STREAMS, TUNED_ON, Stream
from pape.experiments.models import families
from pape.experiments.models.monitored import MonitoredModel
from pape.metrics import every_class
from pape.metrics.sampling import Sampling
from pape.tracking.limits import Limits

METRICS = {
    "binary": ["accuracy", "f1", "roc_auc"],
    "multiclass": ["accuracy", "f1"],
    "regression": ["mae", "rmse"],
}
BREAKS = ["a third shuffled", "all shuffled", "level", "feature"]
BUDGET, CALM, NEVER = 25, sized(12, 3), 13
CUSUM_ALLOWANCES, CUSUM_RUNS = (0.25, 0.5, 1, 1.5), 200


def make_rows(key: str) -> dict:
    """Each chunk as it is, and with its most important feature shuffled before the model saw it."""
    data = Stream(key, in_time_order=False, seed=0, most_rows=STREAM_ROWS).build()
    model = MonitoredModel(families.lightgbm, {}, data, used_once=False)
    score = model.predict_proba if data.problem.classes else model.predict

    def part(rows: np.ndarray, shuffled: str | None = None) -> tuple:
        X = data.features_at(rows)
        if shuffled:
            X[shuffled] = X[shuffled].sample(frac=1, random_state=0).set_axis(X.index)
        return X, data.labels[rows] * 1, score(X)

    chunks = [data.chunks["rows"][place] for place in data.scored[: 2 * CALM]]
    vital = max(data.features, key=lambda name: np.var(part(chunks[0], name)[2] - part(chunks[0])[2]))
    return {
        "settings": data.problem.settings | {"problem": data.problem.name, "categorical": data.categorical},
        "reference": part(data.rows_of(REFERENCE)),
        "chunks": [part(rows) for rows in chunks],
        "without_feature": [part(rows, vital) for rows in chunks],
    }


def broken(kind: str, stream: dict, place: int, rng: np.random.Generator) -> tuple:
    X, y, scores = stream["without_feature" if kind == "feature" else "chunks"][place]
    _, usual, predicted = stream["reference"]
    y = y.copy()
    if kind.endswith("shuffled"):
        rows = rng.random(len(y)) < (1 if kind == "all shuffled" else 1 / 3)
        y[rows] = rng.permutation(y[rows])
    elif kind == "level" and stream["settings"]["problem"] == "regression":
        y = y + 1.5 * np.abs(usual - predicted).mean()
    elif kind == "level":  # A fifth of the rows get the second commonest class.
        y[rng.random(len(y)) < 0.2] = np.argsort(-np.bincount(usual))[1]
    return X, y, scores


def surprises(tracker: Tracker, chunk: int, y: np.ndarray) -> np.ndarray:
    """Each label's log loss under the label-free forecast, less its expected value. A regression's is Laplace's."""
    forecast = tracker.forecast(chunk, labels=False)
    if not tracker.problem_.classes:
        return np.abs(y - forecast.rows.scores) / forecast.expected[:, 1] - 1
    p = every_class(forecast.expected).clip(1e-12)
    return (p * np.log(p)).sum(axis=1) - np.log(p[np.arange(len(y)), y])


def follow(key: str, stream: dict, seeds: int, drift: DriftPrior) -> Iterator[dict]:
    """A record for each chunk and metric."""
    metrics = METRICS[stream["settings"]["problem"]]
    fitted = Tracker(metrics, drift=drift, diagnostics=False, **stream["settings"]).fit(*stream["reference"])
    problem, reference, size = fitted.problem_, fitted.reference_, len(stream["chunks"][0][1])
    sampling = Sampling(fitted.metrics_, reference, problem.terms(reference, reference.labels))
    units = {metric.name: sampling.standard_error(metric, size) for metric in fitted.metrics_}
    bands = Limits(problem, fitted.metrics_, reference, reference.labels).at(size)

    def step(tracker: Tracker, kind: str, place: int, rng: np.random.Generator) -> Iterator[dict]:
        X, y, scores = broken(kind, stream, place, rng)
        audited = rng.permutation(size)[:BUDGET]
        tracker.label(chunk := tracker.add(X, scores), audited, y[audited], audit=True)
        result, by_row = tracker.estimate(chunk), surprises(tracker, chunk, y)
        for name, truth in problem.realized(tracker.metrics_, result.forecast.rows, y).items():
            found = result[name]
            yield {
                **{"stream": key, "problem": problem.name, "break": kind, "seed": seed, "chunk": chunk},
                "error": abs(found.value - truth) / units[name],
                "width": (found.upper - found.lower) / units[name],
                "coverage": 100.0 * (found.lower <= truth <= found.upper),
                "alert": bands[name].alerts(found.value, size),
                "is_drop": bands[name].alerts(truth, size),
                "surprise": by_row[audited].mean(),
                "other_audits": by_row[rng.integers(size, size=(CUSUM_RUNS, BUDGET))].mean(axis=1),
            }

    for seed in range(seeds):
        calm, rng = fitted.fresh(), np.random.default_rng(seed)
        before, after = np.split(rng.permutation(len(stream["chunks"])), [CALM])
        for place in before:
            yield from step(calm, "none", place, rng)
        for kind in ["none", *BREAKS]:
            tracker = copy.deepcopy(calm, {id(part): part for part in vars(fitted).values()})
            for place in after:
                yield from step(tracker, kind, place, rng)


def cusum(steps: np.ndarray) -> np.ndarray:
    """Page's (1954), along the last axis."""
    totals = steps.cumsum(axis=-1)
    return totals - np.minimum.accumulate(totals, axis=-1).clip(max=0)


def delay(alerts: np.ndarray) -> int:
    return alerts[-CALM:].argmax() + 1 if alerts[-CALM:].any() else NEVER


def delays(records: pd.DataFrame) -> pd.DataFrame:
    """Of the runs in which most chunks are truly past a limit. The CUSUM alerts in as many healthy chunks."""
    chunks = records.groupby(["break", "stream", "seed", "chunk"]).agg(
        {"alert": "any", "is_drop": "any", "surprise": "first", "other_audits": "first"}
    )
    healthy = chunks.loc["none"]
    audits = {key: np.stack(own["other_audits"]).T for key, own in healthy.groupby("stream")}
    scales = {key: (own.mean(), own.std()) for key, own in audits.items()}
    runs = np.vstack([((own - own.mean()) / own.std()).reshape(-1, 2 * CALM) for own in audits.values()])
    thresholds = {k: np.quantile(cusum(runs - k), 1 - healthy["alert"].mean()) for k in CUSUM_ALLOWANCES}
    found = []
    for (kind, key, seed), run in chunks.drop("none").groupby(["break", "stream", "seed"]):
        if run["is_drop"].mean() > 0.5:
            mean, sd = scales[key]
            steps = (np.append(healthy.loc[key, seed]["surprise"][:CALM], run["surprise"]) - mean) / sd
            of_cusums = {f"CUSUM {k}": delay(cusum(steps - k) > limit) for k, limit in thresholds.items()}
            found.append({"break": kind, "tracker": delay(run["alert"].to_numpy()), **of_cusums})
    table = pd.DataFrame(found)
    return pd.concat([table, table.assign(**{"break": "every break"})]).groupby("break").mean()


def summary(records: pd.DataFrame, by: str) -> pd.DataFrame:
    """Errors and widths are geometric means over streams and breaks."""
    means = records.groupby(list({"stream", "break", by}))[["error", "width", "coverage"]].mean()
    geometric = np.exp(np.log(means[["error", "width"]]).groupby(by).mean())
    return geometric.join(means["coverage"].groupby(by).mean())


def report(plain: pd.DataFrame, ours: pd.DataFrame) -> None:
    def show(title: str, rows: pd.Series, by: str) -> None:
        without, usual = (summary(records[rows].assign(all="all"), by) for records in (plain, ours))
        changes = (100 * (usual / without - 1))[["error", "width"]].add_suffix(" change, %")
        table = usual.join(without.add_suffix(" without jumps")).join(changes)
        print(f"\n{title}\n{table.round(2).to_string()}")

    is_broken = ours["break"] != "none"
    show("By break", ours.index >= 0, "break")
    show("From the break on", is_broken, "problem")
    show("From the break on", is_broken, "all")
    show("The same, on streams that set no constant", is_broken & ~ours["stream"].isin(TUNED_ON), "all")
    for name, records in [("Without jumps", plain), ("The tracker", ours)]:
        rate = records[~is_broken].groupby(["stream", "seed", "chunk"])["alert"].any().mean()
        print(f"\n{name}: {rate:.2%} of healthy chunks alert. Chunks until the alert, or {NEVER} for never:")
        print(delays(records).round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=sized(6, 1))
    seeds = parser.parse_args().seeds
    rows = {key: make_rows(key) for key in streams(STREAMS)}
    plain, ours = (
        pd.DataFrame(record for item in rows.items() for record in follow(*item, seeds, drift))
        for drift in (DriftPrior(jump_probability=0), DriftPrior())
    )
    report(plain, ours)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
