import csv
import io

import pandas as pd
import pytest

from pape.base.spreadsheet import csv_text

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1", "\uff1d1", "-1\n=2"]
PLAIN = ["a\r=1+1", "a\n=1", "a\r\nb", 'say "a"\r\n', "a,b", "a\tb", "Köln", "-12", "+3.5", "it's"]


def read(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_each_text_stays_in_its_cell_and_formulas_are_defused(separator, dtype):
    table = pd.DataFrame({"=name": pd.Series(FORMULAS + PLAIN, dtype=dtype), "change": -0.5})
    before = table.copy()
    header, *rows = read(csv_text(table, separator), separator)
    assert header == ["'=name", "change"]
    assert rows == [[text, "-0.5"] for text in [f"'{formula}" for formula in FORMULAS] + PLAIN]
    pd.testing.assert_frame_equal(table, before)


def test_other_cells_are_written_as_pandas_writes_them():
    table = pd.DataFrame(
        {
            "time": pd.to_datetime(["2020-01-01", None]),
            "flag": pd.array([True, None]),
            "value": [-1 / 3, None],
        },
        index=[5, 5],
    ).assign(mixed=pd.Series([2**60 + 1, None], index=[5, 5], dtype=object))
    assert csv_text(table, float_format="%.3g") == table.to_csv(
        index=False, float_format="%.3g", lineterminator="\n"
    )
