"""What the labels say about a model's outputs. No other part of the sweep reads production labels."""

import numpy as np
import pandas as pd

from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import REFERENCE, Dataset
from pape.experiments.settings import Chunks
from pape.metrics.definitions import Metric, evaluate, resolve_metrics
from pape.metrics.rows import Reference


def standard_errors(
    metrics: list[Metric], reference: Reference, size: int, n_samples: int, seed: int
) -> pd.Series:
    """Each metric's standard deviation over chunk-sized samples of the reference, drawn without replacement."""
    if size >= len(reference):
        return pd.Series(np.nan, index=[metric.name for metric in metrics])
    rng = np.random.default_rng([seed, size])
    samples = (reference.take(rng.choice(len(reference), size, replace=False)) for _ in range(n_samples))
    return pd.DataFrame(evaluate(metrics, sample, sample.labels) for sample in samples).std()


def _reason_to_drop(reference: Reference) -> str:
    values = evaluate(resolve_metrics(["roc_auc", "f1"]), reference, reference.labels)
    if not values["roc_auc"] > 0.5:
        return f"The reference AUROC is {values['roc_auc']:.3f}, not above 0.5."
    return "" if values["f1"] > 0 else "The reference F1 is 0."


def store_realized(
    dataset: Dataset, outputs: pd.DataFrame, metric_names: list[str], chunks: Chunks, seed: int, entry: Entry
) -> None:
    """Each chunk's realized metrics and standard errors. The reference's own chunks are not `scored`."""
    metrics = resolve_metrics(metric_names)
    labelled = Reference(
        outputs["score"].to_numpy(),
        outputs["prediction"].to_numpy(),
        np.empty((len(outputs), 0)),
        dataset.outcomes["label"].to_numpy(dtype=bool),
    )
    reference_rows = dataset.rows_of(REFERENCE)
    reference = labelled.take(reference_rows)
    overall = evaluate(metrics, reference, reference.labels)
    sizes = dataset.chunks["rows"].map(len).unique().tolist()
    errors = {size: standard_errors(metrics, reference, size, chunks.se_samples, seed) for size in sizes}

    listed = [
        (number, rows, True) for number, rows in dataset.chunks[["chunk", "rows"]].itertuples(index=False)
    ]
    if (
        len(sizes) == 1 and not chunks.step and listed[0][0] > 0
    ):  # Consecutive chunks, with the reference's first.
        (size,) = sizes
        listed += [(k, reference_rows[k * size :][:size], False) for k in range(len(reference) // size)]
    records = []
    for number, rows, scored in listed:
        chunk = labelled.take(rows)
        records += [
            (number, name, value, errors[len(rows)][name], overall[name], scored)
            for name, value in evaluate(metrics, chunk, chunk.labels).items()
        ]
    columns = ["chunk", "metric", "realized", "se", "reference", "scored"]
    entry.write(pd.DataFrame(records, columns=columns), dropped=_reason_to_drop(reference))
