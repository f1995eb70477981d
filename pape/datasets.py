"""Real data that ships with the package."""

from importlib.resources import files

import pandas as pd


def load_massachusetts() -> pd.DataFrame:
    """Census person records of Massachusetts for 2015 to 2018, in file order.

    The columns are the 16 features of folktables' ACSEmployment, `label` (1 for a civilian at work) and
    `year`. `AGEP` is the age; the other features are category codes, with 0 for a missing value.
    The records are the US Census Bureau's, as prepared by NannyML.

    >>> load_massachusetts().shape
    (277677, 18)
    """
    with files("pape").joinpath("data", "employment_ma.parquet").open("rb") as source:
        return pd.read_parquet(source)
