"""Sorting more rows than memory holds, however many columns they have."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pape.base.atomic import naming

_CELLS_PER_RUN = 3_000_000
_BATCHES_PER_RUN = 32


def sort_on_disk(pieces: Iterable[pa.Table], keys: Sequence[str], scratch: Path) -> Iterator[pa.Table]:
    """Take in every piece now, and yield the rows in order on demand. The last key must be unique.

    Sorted runs are written in small batches. Read back in the order of their first rows, all that sorts before
    the latest batch is final.
    """
    order, heads, writer = [(key, "ascending") for key in keys], [], None
    with naming(scratch), scratch.open("wb") as file:
        for run in _runs(pieces):
            writer = writer or pa.ipc.new_file(
                file, run.schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            )
            for batch in run.sort_by(order).to_batches(len(run) // _BATCHES_PER_RUN + 1):
                writer.write_batch(batch)
                heads.append(batch.select(keys).take([0]))
        if writer:
            writer.close()
    return _merge(scratch, pa.Table.from_batches(heads), order)


def _runs(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    run: list[pa.Table] = []
    for piece in pieces:
        run.append(piece)
        if sum(map(len, run)) * piece.num_columns >= _CELLS_PER_RUN:
            yield pa.concat_tables(run)
            run = []
    if run:
        yield pa.concat_tables(run)


def _merge(scratch: Path, heads: pa.Table, order: list[tuple[str, str]]) -> Iterator[pa.Table]:
    unique, turns = order[-1][0], pc.sort_indices(heads, order).to_pylist()
    with scratch.open("rb") as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        waiting = reader.schema.empty_table()
        for start in range(0, len(turns), _BATCHES_PER_RUN):
            batches = turns[start : start + _BATCHES_PER_RUN]
            loaded = pa.Table.from_batches(map(reader.get_batch, batches))
            waiting = pa.concat_tables([waiting, loaded]).sort_by(order)
            final = pc.index(waiting[unique], heads[unique][batches[-1]]).as_py()
            yield waiting[:final]
            waiting = waiting[final:]
        yield waiting
