"""Lists and texts have the same limits in every format, and an .npz is judged before it is read."""

import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from clean_rows import read, read_production

from pape.errors import InputError
from pape.features.coding import FeatureCoding
from pape.tables.capacity import MAX_CELL_CHARACTERS, MAX_LIST_LENGTH
from pape.tables.columnar import NpzTable
from pape.tables.lists import usable_width
from pape.tables.sources import open_table

FORMATS = ["frame", "arrow", "parquet", "csv.gz", "jsonl", "npz", "sqlite"]


def source_with(cell, form, folder):
    rows = pd.DataFrame({"score": [0.5], "label": [1], "x": [cell]})
    path = folder / f"rows.{form}"
    if form in ("frame", "arrow"):
        return rows if form == "frame" else pa.Table.from_pandas(rows)
    if form == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            rows.astype({"x": str}).to_sql("t", connection, index=False)
        return f"sqlite:///{path}#t"
    if form == "npz":
        np.savez(path, score=[0.5], label=[1], x=[cell])
    elif form == "jsonl":
        path.write_text(json.dumps(rows.iloc[0].to_dict()))
    else:
        (rows.to_parquet if form == "parquet" else rows.to_csv)(path, index=False)
    return path


@pytest.mark.parametrize("form", FORMATS)
def test_a_list_past_the_limit_is_refused(form, tmp_path):
    with pytest.raises(InputError, match=f"column 'x' .* limit is {MAX_LIST_LENGTH:,}"):
        read(source_with([0.5] * (MAX_LIST_LENGTH + 1), form, tmp_path), features=["x"])


@pytest.mark.parametrize("form", FORMATS)
def test_a_text_past_the_limit_is_refused(form, tmp_path):
    with pytest.raises(InputError, match=f"{MAX_CELL_CHARACTERS:,}"):
        read(source_with("x" * (MAX_CELL_CHARACTERS + 1), form, tmp_path), text=["x"])


def test_the_widest_embedding_is_read_from_csv(saved):
    cell = str([0.125] * MAX_LIST_LENGTH)
    table = open_table(saved("score,x\n" + f'0.5,"{cell}"\n' * 9), "reference", "score")
    assert table.columns == ["score", "x"]
    assert usable_width(table.read_all(["x"])["x"], table) == MAX_LIST_LENGTH


def test_the_estimators_have_the_same_limits():
    FeatureCoding.learn(pd.DataFrame({"x": list(np.eye(4, MAX_LIST_LENGTH))}))
    with pytest.raises(InputError, match=f"{MAX_LIST_LENGTH:,}"):
        FeatureCoding.learn(pd.DataFrame({"x": list(np.eye(4, MAX_LIST_LENGTH + 1))}))
    long = pd.DataFrame({"x": ["x" * (MAX_CELL_CHARACTERS + 1)]})
    for act in (FeatureCoding.learn, FeatureCoding.learn(pd.DataFrame({"x": ["a b"]}), text="x").encode):
        with pytest.raises(InputError, match=f"{MAX_CELL_CHARACTERS:,}"):
            act(long)


def test_wide_lists_that_are_not_asked_for_are_left_out_of_a_database_of_many_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("pape.tables.table.CELLS_PER_BATCH", 200)
    rows = pd.DataFrame({"score": np.arange(60) / 60, "label": np.arange(60) % 2})
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        rows.assign(x=str([1] * (MAX_LIST_LENGTH + 1))).to_sql("t", connection, index=False)
    reference = read(f"sqlite:///{tmp_path / 'a.db'}#t")
    assert reference.rows["score"].tolist() == rows["score"].tolist()
    assert "Left out: 'x'" in " ".join(reference.notes)


def test_a_wide_array_that_is_not_asked_for_is_left_out(tmp_path):
    rows = np.arange(60)
    images = np.zeros((60, MAX_LIST_LENGTH + 1), np.int8)
    np.savez(tmp_path / "a.npz", score=rows / 60, label=rows % 2, images=images)
    assert "Left out: 'images'" in " ".join(read(tmp_path / "a.npz").notes)


def test_too_many_rows_are_refused_by_the_headers_alone(tmp_path, monkeypatch):
    column = np.zeros(10_000_001, np.int8)
    np.savez(tmp_path / "a.npz", score=column, label=column)
    monkeypatch.delattr(NpzTable, "_pieces")
    with pytest.raises(InputError, match="Too many reference rows"):
        read(tmp_path / "a.npz")


def test_a_header_that_claims_more_than_the_file_holds_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("score.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**11,)}
        )
    with pytest.raises(InputError, match="'score' is cut off"):
        read_production(tmp_path / "a.npz")
