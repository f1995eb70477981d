"""Real tables, as their owners saved them."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

from pape.cli import main


def test_hotel_bookings_by_month(test_data, tmp_path, capsys):
    files = [str(test_data / "user-files" / f"hotel_{name}.parquet") for name in ("reference", "production")]
    flags = (
        "--label is_canceled --score y_pred_proba --prediction y_pred --timestamp timestamp --period month"
    )
    output = tmp_path / "hotel.csv"
    assert main(["estimate", *files, *flags.split(), "--metrics", "accuracy", "--output", str(output)]) == 0

    table, production = pd.read_csv(output).set_index("period"), pd.read_parquet(files[1])
    months = production.groupby(production.timestamp.str[:7])
    np.testing.assert_allclose(table.realized, [accuracy_score(m.is_canceled, m.y_pred) for _, m in months])
    assert (table.estimate - table.realized).abs().mean() < (
        table.reference - table.realized
    ).abs().mean() / 2
    assert table.alert[["2016-12", "2017-01", "2017-02"]].all() and not table.alert["2017-04":].any()
    assert "Left out: 'Index'" in capsys.readouterr().out


def test_bank_labels_reveal_the_concept_shift(test_data, tmp_path, capsys):
    calls = pd.read_csv(test_data / "user-files" / "bank_marketing.csv", sep=";")
    clients = calls[["age", "job", "marital", "education", "default", "housing", "loan", "contact", "y"]]
    inputs = pd.get_dummies(clients.drop(columns="y"), dtype=float).assign(age=clients.age / 100)
    model = LogisticRegression().fit(inputs[:15_000], clients.y[:15_000])
    scored = clients.assign(score=model.predict_proba(inputs)[:, 1])
    files = [str(tmp_path / name) for name in ("reference.csv", "production.csv")]
    scored[15_000:24_000].to_csv(files[0], sep=";", index=False)
    scored[24_000:].to_csv(files[1], sep=";", index=False)

    flags = "--label y --score score --metrics accuracy --fail-on-alert"
    assert main(["estimate", *files, *flags.split()]) == 3
    assert "labels put accuracy below" in capsys.readouterr().out
