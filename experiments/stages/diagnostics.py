"""Each chunk's shift and warnings. They depend on the features alone, so all models and methods share them."""

import pandas as pd

from pape.experiments.cache import Entry
from pape.experiments.datasets.dataset import Dataset
from pape.shift.diagnostics import ShiftDetector


def store_diagnostics(dataset: Dataset, entry: Entry) -> None:
    coding, reference = dataset.reference_coding()
    detector = ShiftDetector(reference, coding)
    chunks = dataset.chunks.iloc[dataset.scored]
    shifts = (detector.examine(coding.encode(dataset.features_at(rows))) for rows in chunks["rows"])
    records = [{"shift": shift.diagnostics.shift, "warned": bool(shift.warnings)} for shift in shifts]
    entry.write(pd.DataFrame(records).assign(chunk=chunks["chunk"].to_numpy()))
