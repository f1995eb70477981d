from importlib.resources import files

from folktables import ACSEmployment

from pape.datasets import load_massachusetts


def test_holds_four_years_of_the_employment_task():
    records = load_massachusetts()
    assert list(records) == [*ACSEmployment.features, "label", "year"]
    assert len(records) == 277_677
    assert records["year"].is_monotonic_increasing
    assert records["year"].unique().tolist() == [2015, 2016, 2017, 2018]
    assert records.loc[records["AGEP"] < 16, "label"].eq(0).all()


def test_file_order_keeps_the_unbroken_run_of_group_quarters():
    group_quarters = load_massachusetts()["RELP"].isin([16, 17])
    runs = group_quarters.ne(group_quarters.shift()).cumsum()
    assert group_quarters.groupby(runs).sum().max() == 10_271


def test_file_is_small():
    assert len(files("pape").joinpath("data", "employment_ma.parquet").read_bytes()) < 2_000_000
