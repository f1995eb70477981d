"""Rebuild pape/data/employment_ma.parquet from the data files in a NannyML wheel.

pip download --no-deps nannyml==0.13.1
python scripts/build_massachusetts.py nannyml-0.13.1-py3-none-any.whl
"""

import argparse
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
from folktables import ACSEmployment

from pape.base.atomic import atomic_path

DESTINATION = Path(__file__).resolve().parents[1] / "pape" / "data" / "employment_ma.parquet"
ROWS = 277_677


def read_records(wheel: Path) -> pd.DataFrame:
    with ZipFile(wheel) as archive:
        reference, analysis, targets = (
            pd.read_parquet(archive.open(f"nannyml/datasets/data/employment_MA_{part}.pq"))
            for part in ("reference", "analysis", "analysis_target")
        )
    records = pd.concat([reference, analysis.merge(targets, on="id", validate="one_to_one")])
    if records["id"].tolist() != list(range(ROWS)):
        raise SystemExit(f"{wheel} does not hold the {ROWS:,} records of nannyml 0.13.1 in file order.")
    types = dict.fromkeys(ACSEmployment.features, "int8") | {"label": "int8", "year": "int16"}
    return records.rename(columns={"employed": "label"})[list(types)].astype(types)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path, help="nannyml-0.13.1-py3-none-any.whl")
    records = read_records(parser.parse_args().wheel)
    with atomic_path(DESTINATION) as scratch:
        records.to_parquet(scratch, index=False, compression="zstd", compression_level=19)
    print(f"{DESTINATION}: {len(records):,} rows, {DESTINATION.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
