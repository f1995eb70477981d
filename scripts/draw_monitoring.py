"""Draw docs/images/monitoring.png, by running the README's example on the shipped census rows."""

from pathlib import Path

from lightgbm import LGBMClassifier

import pape
from pape.datasets import load_massachusetts

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "monitoring.png"

rows = load_massachusetts().set_index("year")
X = rows.drop(columns="label")
rows["score"] = LGBMClassifier(n_jobs=1, verbose=-1).fit(X.loc[2015], rows.label[2015]).predict_proba(X)[:, 1]
codes = X.columns.drop("AGEP")
table = pape.monitor(rows.loc[2016], rows.loc[2017:], label="label", score="score", categorical=codes)

figure = table.plot()
figure.supxlabel(
    "LightGBM predicting employment from Massachusetts census records. Reference 2016; production 2017 and 2018, "
    "in file order.\nThe estimates use no production labels.",
    fontsize="small",
    color="#555555",
)
PICTURE.parent.mkdir(exist_ok=True)
figure.savefig(PICTURE, dpi=110)
