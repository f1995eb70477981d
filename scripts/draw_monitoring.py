"""Draw docs/images/monitoring.png, by running the README's example on the shipped census rows."""

from pathlib import Path

from lightgbm import LGBMClassifier

import pape
from pape.datasets import load_massachusetts

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "monitoring.png"

rows = load_massachusetts()
X, past = rows.drop(columns=["label", "year"]), rows.year == 2015
rows["score"] = LGBMClassifier(verbose=-1).fit(X[past], rows.label[past]).predict_proba(X)[:, 1]
table = pape.monitor(
    rows[rows.year == 2016], rows[rows.year > 2016], label="label", score="score", features=list(X)
)

figure = table.plot()
figure.supxlabel(
    "LightGBM predicting employment from Massachusetts census records. Reference 2016; production 2017 and 2018, "
    "in file order.\nThe estimates use no production labels.",
    fontsize="small",
    color="#555555",
)
PICTURE.parent.mkdir(exist_ok=True)
figure.savefig(PICTURE, dpi=110)
