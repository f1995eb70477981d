"""Choosing the rows worth labelling, and remembering that their labels are a fair sample."""

from sqlite3 import Row

import numpy as np
import pandas as pd

from pape.monitoring.assessor import Assessor
from pape.monitoring.history.chunks import labelled_rows, mark_stale, tracker_at
from pape.monitoring.history.store import Store


def choose_ids(
    store: Store, assessor: Assessor, chunks: list[Row], budget: int, seed: int | None
) -> pd.Series:
    """Chunks share the budget by their unlabelled rows. The tracker chooses, or with a `seed`, chance does."""
    unlabelled = np.array([0, *(chunk["size"] - chunk["labelled"] for chunk in chunks)]).cumsum()
    shares = np.diff(unlabelled * min(budget, unlabelled[-1]) // max(unlabelled[-1], 1))
    chosen: list[str] = []
    for chunk, share in zip(chunks, shares.tolist(), strict=True):
        if share:
            rows = labelled_rows(store, chunk)
            if seed is None:
                tracker, number = tracker_at(store, assessor, chunk, rows)
                places = np.asarray(tracker.choose(number, min(len(rows), share + _unseen(assessor, rows))))
            else:
                places = np.random.default_rng([seed, len(rows)]).permutation(len(rows))
            chosen += rows["id"].iloc[places][rows["label"].iloc[places].isna()][:share].tolist()
    ids = pd.Series(list(dict.fromkeys(chosen)), dtype=str)
    store.insert("OR IGNORE INTO audited (id)", ids.to_frame())
    if store.setting("maturity"):
        mark_stale(store, ids)
    return ids


def _unseen(assessor: Assessor, rows: pd.DataFrame) -> int:
    """Labels that the tracker was not given, since they are no fair sample. It may choose their rows."""
    return int(rows["label"].count() - np.isfinite(assessor.chunk(rows).labels).sum())
