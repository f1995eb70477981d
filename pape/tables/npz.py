"""NumPy's `.npz` files: each array is a column, and a matrix is a column of lists."""

import statistics
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pape.base.names import truncated
from pape.errors import InputError
from pape.tables.frames import PandasTable


def open_npz(path: Path) -> PandasTable:
    arrays = {name: array for name, array in _load(path).items() if array.ndim}
    widths = {array.shape[1] for array in arrays.values() if array.ndim == 2}
    count = max(statistics.multimode(map(len, arrays.values())), default=0)
    for name, array in arrays.items():
        if len(array) != count and len(array) not in widths:  # Such an array names a matrix's columns.
            raise InputError(
                f"Array {truncated(name)!r} of {path} has {len(array):,} rows, but others have {count:,}. "
                "Save arrays with a row for each example, and one file for each set of examples."
            )
    columns = {name: _column(array) for name, array in arrays.items() if len(array) == count}
    return PandasTable(pd.DataFrame(columns), str(path))


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _read(archive, name, path) for name in archive.namelist()}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is not a whole .npz file ({error}). Save it with numpy.savez.") from error


def _read(archive: zipfile.ZipFile, name: str, path: Path) -> np.ndarray:
    with archive.open(name) as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"Array {truncated(name.removesuffix('.npy'))!r} of {path} holds Python objects, which can run code "
                "when they are read. Save text with astype(str), and lists as one matrix."
            ) from None


def _column(array: np.ndarray) -> Any:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    if array.dtype.names:
        return array.tolist()
    if array.size == len(array):
        return array.ravel()
    return list(array.reshape(len(array), -1))
