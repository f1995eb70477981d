"""An external merge sort, for more rows than memory holds."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from pape.base.atomic import name_write_errors

_CELLS_PER_RUN = 3_000_000
_BYTES_PER_CELL = 16  # A cell of long text or an embedding counts as several.
_BATCHES_PER_RUN = 32


@contextmanager
def sort_on_disk(batches: Iterable[pa.Table], keys: Sequence[str]) -> Iterator[Iterator[pa.Table]]:
    """Take in every batch now, and yield the rows in order on demand. The last key must be unique.

    Sorted runs are written in small batches. Read back in the order of their first rows, all that sorts before
    the latest batch is final. The scratch file has no name, so not even a kill leaves rows behind.
    """
    order = [(key, "ascending") for key in keys]
    first_rows = []
    writer = None
    with tempfile.TemporaryFile() as file:
        with name_write_errors(Path(tempfile.gettempdir())):
            for run in _runs(batches):
                writer = writer or pa.ipc.new_file(
                    file, run.schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
                )
                for batch in run.sort_by(order).to_batches(len(run) // _BATCHES_PER_RUN + 1):
                    writer.write_batch(batch)
                    first_rows.append(batch.select(keys).take([0]))
            if writer:
                writer.close()
            file.flush()
        yield _merge(file, pa.Table.from_batches(first_rows), order)


def _runs(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    run: list[pa.Table] = []
    cells = 0
    for batch in batches:
        run.append(batch)
        cells += max(len(batch) * batch.num_columns, batch.nbytes // _BYTES_PER_CELL)
        if cells >= _CELLS_PER_RUN:
            yield pa.concat_tables(run)
            run = []
            cells = 0
    if run:
        yield pa.concat_tables(run)


def _merge(file: IO[bytes], first_rows: pa.Table, order: list[tuple[str, str]]) -> Iterator[pa.Table]:
    unique = order[-1][0]
    merge_order = pc.sort_indices(first_rows, order).to_pylist()
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    pending = reader.schema.empty_table()
    for start in range(0, len(merge_order), _BATCHES_PER_RUN):
        batches = merge_order[start : start + _BATCHES_PER_RUN]
        loaded = pa.Table.from_batches(map(reader.get_batch, batches))
        pending = pa.concat_tables([pending, loaded]).sort_by(order)
        final = pc.index(pending[unique], first_rows[unique][batches[-1]]).as_py()
        yield pending[:final]
        pending = pending[final:]
    yield pending
