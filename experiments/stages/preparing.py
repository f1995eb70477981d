"""Stage 1: a dataset in the cache, and the fingerprints on which the later stages are keyed."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pape.experiments import fingerprints
from pape.experiments.cache import Cache
from pape.experiments.datasets.dataset import REFERENCE, Dataset, Design, Identity

_CHUNKS_PER_BLOCK = 8


@dataclass(frozen=True)
class Block:
    """Neighbouring chunks: the unit that is cached, and the least that a job does."""

    positions: range
    fingerprint: str


@dataclass(frozen=True)
class Prepared:
    identity: Identity
    cache: Cache
    key: str
    fingerprint: str
    """Of the rows, without the chunks."""
    n_rows: int
    n_reference: int
    blocks: list[Block]

    def load(self) -> Dataset:
        return _load(self.cache, self.key)

    def chunk_table(self) -> pd.DataFrame:
        table = self.cache.entry("chunks", self.key).read()
        return table[["chunk", "condition", "strength"]].assign(size=table["rows"].map(len))

    @property
    def whole_fingerprint(self) -> str:
        return fingerprints.digest(self.fingerprint, [block.fingerprint for block in self.blocks])


@lru_cache(maxsize=1)
def _load(cache: Cache, key: str) -> Dataset:
    features, outcomes, chunks = (cache.entry(stage, key) for stage in ("features", "outcomes", "chunks"))
    return Dataset(features.read(), chunks.notes()["categorical"], outcomes.read(), chunks.read())


def _block_fingerprint(chunks: pd.DataFrame) -> str:
    rows = [hashlib.sha256(np.asarray(rows, dtype="<i8").tobytes()).hexdigest() for rows in chunks["rows"]]
    return fingerprints.digest(chunks["chunk"].tolist(), rows)


def _store(dataset: Dataset, cache: Cache, key: str) -> None:
    tables = [fingerprints.of_frame(table) for table in (dataset.features, dataset.outcomes)]
    starts = range(0, len(dataset.chunks), _CHUNKS_PER_BLOCK)
    spans = [(start, min(start + _CHUNKS_PER_BLOCK, len(dataset.chunks))) for start in starts]
    notes: dict[str, Any] = {
        "categorical": dataset.categorical,
        "fingerprint": fingerprints.digest(tables, dataset.categorical),
        "n_rows": len(dataset.features),
        "n_reference": len(dataset.rows_of(REFERENCE)),
        "blocks": [(*span, _block_fingerprint(dataset.chunks.iloc[slice(*span)])) for span in spans],
    }
    cache.entry("features", key).write(dataset.features)
    cache.entry("outcomes", key).write(dataset.outcomes)
    cache.entry("chunks", key).write(dataset.chunks, **notes)


def dataset_key(design: Design) -> str:
    return fingerprints.digest(design.ingredients(), fingerprints.of_code(type(design).__module__, __name__))


def find_prepared(design: Design, cache: Cache, key: str) -> Prepared | None:
    if not all(cache.entry(stage, key).exists() for stage in ("features", "outcomes", "chunks")):
        return None
    notes = cache.entry("chunks", key).notes()
    blocks = [Block(range(start, stop), fingerprint) for start, stop, fingerprint in notes["blocks"]]
    return Prepared(
        design.identity, cache, key, notes["fingerprint"], notes["n_rows"], notes["n_reference"], blocks
    )


def prepare(design: Design, cache: Cache, key: str) -> Prepared | None:
    _store(design.build(), cache, key)
    return find_prepared(design, cache, key)
