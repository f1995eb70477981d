"""Several score columns, regression labels, and references too large to judge whole."""

import json

import numpy as np
import pandas as pd
import pytest
from clean_rows import CLEAN, ROWS, read, read_production

import pape
from pape.errors import InputError
from pape.tables import reference as references
from pape.tables import table as tables
from pape.tables.labels import read_label_table
from pape.tables.schema import Schema

CHANCES = np.random.default_rng(0).dirichlet([1, 1, 1], 120)
SCORES = ("p_EU", "p_NA", "p_other")
REGIONS = ROWS[["risk"]].assign(
    label=np.array(["EU", "NA", "other"])[CHANCES.argmax(axis=1)], **dict(zip(SCORES, CHANCES.T, strict=True))
)
PRICES = ROWS.assign(score=ROWS.income + 1_000, label=(ROWS.income + 1_050.5).round(2))


def test_score_columns_in_any_order_or_in_one_cell(saved):
    for reference in [
        read(REGIONS, scores=SCORES),
        read(saved(REGIONS.to_csv(index=False, sep=";", decimal=",")), scores=SCORES[::-1]),
        read(REGIONS[["risk", "label"]].assign(score=list(CHANCES))),
    ]:
        schema, rows = reference.schema, reference.rows
        assert schema.problem.classes == ("EU", "NA", "other")
        np.testing.assert_array_equal(schema.scores(rows), CHANCES)
        np.testing.assert_array_equal(schema.labels(rows), CHANCES.argmax(axis=1))
        np.testing.assert_array_equal(schema.predictions(rows), CHANCES.argmax(axis=1))


def test_new_classes_keep_their_codes_from_batch_to_batch(monkeypatch):
    reference = read(REGIONS, scores=SCORES)
    monkeypatch.setattr(tables, "CELLS_PER_BATCH", 40)
    rows = read_production(
        REGIONS[:6].assign(label=["mars", "NA", "luna", "Mars", None, ""]), reference=reference
    )
    np.testing.assert_array_equal(rows["label"], [3, 1, 4, 3, np.nan, np.nan])


def test_scores_that_do_not_sum_to_one_name_their_row():
    with pytest.raises(InputError, match=r"data row 8, .* do not sum to 1"):
        read(REGIONS.assign(p_EU=REGIONS.p_EU.mask(REGIONS.index == 7, 1)), scores=SCORES)


def test_regression_labels_are_numbers(saved):
    reference = read(saved(PRICES.to_csv(index=False, sep=";", decimal=",")), problem="regression")
    assert reference.rows["label"].tolist() == PRICES.label.tolist()
    assert reference.rows["prediction"].tolist() == PRICES.score.tolist()
    late = read_production(PRICES[:3].assign(label=["1.5", "NA", ""]), reference=reference)
    np.testing.assert_array_equal(late["label"], [1.5, np.nan, np.nan])
    with pytest.raises(InputError, match="'soon' in data row 2"):
        read_production(PRICES[:2].assign(label=["1.5", "soon"]), reference=reference)
    with pytest.raises(InputError, match="--problem regression"):
        read(PRICES)


def test_a_regression_does_not_take_totals_for_a_row(saved):
    with_totals = saved(
        pd.concat([PRICES, PRICES.sum(numeric_only=True).round().to_frame().T]).to_csv(index=False)
    )
    with pytest.raises(InputError, match=r"data row 121, .* row of totals"):
        read(with_totals, problem="regression")
    outlier = PRICES.assign(score=PRICES.score.mask(PRICES.index == 119, 1e7))
    assert len(read(outlier, problem="regression").rows) == 120


def test_a_large_reference_is_judged_by_a_sample_and_read_whole(saved, monkeypatch):
    monkeypatch.setattr(references, "CELLS_IN_SAMPLE", 100)
    monkeypatch.setattr(tables, "CELLS_PER_BATCH", 500)
    assert read(saved(ROWS.to_csv())).rows.equals(CLEAN.rows)


def test_a_schema_survives_json():
    schema = read(
        ROWS.assign(day=pd.Timestamp("2024-01-01")), features=["day"], segment="city", id="key"
    ).schema
    assert Schema.from_json(json.loads(json.dumps(schema.to_json())), schema.problem) == schema


CELLS = {
    "a list": lambda row: str(row.tolist()),
    "a list of NumPy's numbers": lambda row: str(list(row)),
    "an array": lambda row: np.array2string(row, precision=20, max_line_width=30),
    "PostgreSQL's array": lambda row: "{" + ",".join(map(str, row)) + "}",
}


@pytest.mark.parametrize("form", [*CELLS, "records"])
def test_a_text_file_may_hold_all_scores_in_one_cell(saved, form):
    rows = REGIONS[["risk", "label"]]
    if form == "records":
        records = rows.assign(score=REGIONS[list(SCORES[::-1])].to_dict("records")).to_dict("records")
        path = saved("\n".join(map(json.dumps, records)))
    else:
        path = saved(rows.assign(score=list(map(CELLS[form], CHANCES))).to_csv(index=False))
    reference = read(path)
    assert reference.schema.problem.classes == ("EU", "NA", "other")
    np.testing.assert_array_equal(
        reference.schema.scores(read_production(path, reference=reference)), CHANCES
    )


@pytest.mark.parametrize("cell", [None, "0.5", "[0.5, 0.5]", "[0.5, 0.5, ?]", [[1], 0, 0], "{'EU': 1}"])
@pytest.mark.parametrize("row", [0, 4])
def test_a_cell_without_a_score_for_each_class_is_named(cell, row):
    cells = CHANCES.tolist()
    cells[row] = cell
    with pytest.raises(InputError, match=rf"data row {row + 1}, where a score"):
        read(REGIONS[["risk", "label"]].assign(score=cells))


def test_labels_of_which_none_is_a_class_are_refused():
    reference = read(REGIONS, scores=SCORES, id="key")
    coded = REGIONS.assign(key=REGIONS.index, label=CHANCES.argmax(axis=1))
    message = "No label .* is a class of the model: it has '[012]'.* the classes are 'EU'"
    with pytest.raises(InputError, match=message):
        read_label_table(coded, reference.schema)
    with pytest.raises(InputError, match=message):
        read_production(coded, reference=reference)
    assert read_production(coded.assign(label=None), reference=reference)["label"].isna().all()


@pytest.mark.parametrize("features", [None, ["score"]])
def test_a_regression_needs_no_features(features):
    rows = PRICES[["score", "label"]]
    table = pape.monitor(rows, rows, label="label", score="score", problem="regression", features=features)
    assert table.estimate[0] == pytest.approx(50.5, abs=0.5)
