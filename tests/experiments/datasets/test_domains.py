"""Networks' outputs over named domains, as researchers save them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import softmax
from unstructured_rows import tickets, topic

from pape.experiments.cli import main
from pape.experiments.datasets.digits import Digits
from pape.experiments.reporting import markdown_tables, write_report
from pape.experiments.reporting.analysis.study import Study

SIZES = {"val": 400, "fog 10": 497, "fog 2": 60, "sketch": 900, "snow": 150}
BY_DOMAIN = ["table.domain=domain", "metrics=[accuracy]", "chunks.se_samples=200"]


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=sum(SIZES.values()))
    signal = np.repeat([3, 1, 2.5, 1.5, 2], list(SIZES.values()))[:, None]
    logits = {
        f"logit_{name}": signal * np.eye(4)[labels] + rng.normal(size=(len(labels), 4)) for name in "abc"
    }
    return logits | {"labels": labels, "domain": np.repeat(list(SIZES), list(SIZES.values()))}


def frame(arrays, prefix="logit", transform=lambda values: values):
    columns = {
        f"{prefix}_{name}_{k}": transform(arrays[f"logit_{name}"])[:, k] for name in "abc" for k in range(4)
    }
    return pd.DataFrame(columns | {"label": arrays["labels"], "domain": arrays["domain"]})


def test_each_domain_is_one_whole_chunk_and_the_unit_of_resampling(bench, arrays, folder):
    np.savez("rows.npz", **arrays)
    run = bench(
        "table.path=rows.npz", *BY_DOMAIN, "methods=[test_set,atc,pape,doubly_robust,reverse_testing]"
    )
    sizes = {name: SIZES[name] for name in ("fog 2", "fog 10", "sketch", "snow")}
    assert list(run.chunks[["domain", "size"]].itertuples(index=False)) == list(sizes.items())
    right = pd.Series(arrays["logit_a"].argmax(axis=1) == arrays["labels"]).groupby(arrays["domain"]).mean()
    own = run.estimates.query("model == 'a' and method == 'test_set'")
    assert own["realized"].tolist() == pytest.approx(right[list(sizes)].tolist())
    binomial = np.sqrt(right["val"] * (1 - right["val"]) / np.array(list(sizes.values())))
    assert own["se"].tolist() == pytest.approx(binomial, rel=0.2)

    bootstrap = Study(run).parts[0].scores.bootstrap
    assert (bootstrap.kind, bootstrap.units) == ("domains", 4)
    tables = markdown_tables(run)
    points = 100 * run.estimates.query("method == 'atc'").eval("abs(estimate - realized)").mean()
    assert "MAE, points" in tables["main"] and f"{points:.2f}" in tables["main"]
    assert "| fog 10 | 497 |" in tables["by_domain"]
    write_report(run, folder / "report")
    assert (folder / "report/figures/estimated_against_realized.png").exists()
    assert len(pd.read_csv(folder / "report/domains.csv")) == 4 * 3 * 4


def test_logits_probabilities_and_a_file_for_each_domain_give_one_result(bench, arrays, folder):
    settings = [*BY_DOMAIN, "methods=[atc,disagreement,agreement_on_the_line]"]
    frame(arrays).to_csv("rows.csv", index=False)
    expected = bench(*settings).estimates
    assert expected["estimate"].notna().all() and expected["method"].nunique() == 3
    frame(arrays, "score", lambda logits: softmax(logits, axis=1)).to_csv("rows.csv", index=False)
    assert_frame_equal(bench(*settings).estimates, expected)
    (folder / "rows").mkdir()
    for name in SIZES:
        own = {key: values[arrays["domain"] == name] for key, values in arrays.items() if key != "domain"}
        np.savez(folder / "rows" / f"{name}.npz", **own)
    by_file = bench(*settings, "table.path=rows", "table.domain=file", "table.source_domains=[val]")
    assert_frame_equal(by_file.estimates, expected)


def test_no_domain_learns_from_another(bench, arrays):
    settings = [*BY_DOMAIN, "models=[a]", "methods=[tracker]", "labels.policies=[random25]"]
    rows = frame(arrays)
    rows.to_csv("rows.csv", index=False)
    before = bench(*settings).estimates["estimate"]
    rows.assign(label=rows["label"].mask(rows["domain"] == "fog 10", 0)).to_csv("rows.csv", index=False)
    assert (bench(*settings).estimates["estimate"] == before).tolist() == [True, False, True, True]


def test_a_shard_gets_the_other_models_scores_and_one_model_is_skipped_with_the_reason(bench, arrays):
    frame(arrays).to_csv("rows.csv", index=False)
    settings = [*BY_DOMAIN, "methods=[atc,disagreement]"]
    assert main(["experiment=table", "table.path=rows.csv", *settings, "n_jobs=1", "shard=2/3"]) == 0
    shard = pd.read_parquet("results/table/shard_2_of_3/estimates.parquet")
    assert_frame_equal(shard, bench(*settings).estimates.query("model == 'b'").reset_index(drop=True))
    assert bench(*settings, "models=[a]").manifest["skipped"][0]["reason"] == "It needs at least 2 models."


def test_an_outside_method_may_ask_for_the_other_models(bench, arrays, folder):
    frame(arrays).to_csv("rows.csv", index=False)
    (folder / "my_module.py").write_text(
        "class Counts:\n"
        "    problems = ['multiclass']\n"
        "    def fit(self, X, y, scores): pass\n"
        "    def estimate(self, X, scores, other_scores):\n"
        "        assert all(one.shape == scores.shape for one in other_scores.values()) and len(X) == len(scores)\n"
        "        return {'accuracy': len(other_scores) / 10}\n"
    )
    assert set(bench(*BY_DOMAIN, "methods=[my_module.Counts]").estimates["estimate"]) == {0.2}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("table.source_domains=[train]", "'val', 'fog 10'"),
        ("labels.policies=[late1]", "no order"),
        ("table.domain=domian", "'domain'"),
        ("models=[lightgbm]", "score_lightgbm"),
    ],
)
def test_mistakes_are_named(folder, small, arrays, capsys, override, message):
    frame(arrays).to_csv("rows.csv", index=False)
    assert main([*small, *BY_DOMAIN, "methods=[atc]", "n_jobs=1", override]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("named", ["table.text=[body]", "table.features=[vector]"])
def test_text_and_embeddings_reach_the_models_and_the_methods(bench, named):
    domains = {"source": tickets(3_000), "hard": tickets(1_000, 1, hard_share=0.6)}
    rows = (
        pd.concat(domains, names=["domain", None])
        .reset_index("domain")
        .rename(columns={"score": "score_net"})
    )
    rows.to_parquet("rows.parquet")
    settings = ["table.path=rows.parquet", *BY_DOMAIN, named]
    found = bench(*settings, "methods=[doubly_robust,doubly_robust_no_features]").estimates
    with_features, without = found.eval("abs(estimate - realized)")
    assert with_features < without / 2
    rows.drop(columns="score_net").assign(label=topic(rows)["body"]).to_parquet("rows.parquet")
    trained = bench(*settings, "methods=[test_set]", "models=[linear,lightgbm]")
    assert trained.estimates["realized"].min() > 0.95


def test_the_digits_are_corrupted_copies_of_images_that_the_source_lacks():
    data = Digits(0).build()
    rows = dict(zip(data.chunks["domain"], data.chunks["rows"], strict=True))
    pixels = data.features["pixels"]
    assert not set(pixels[rows["clean"]]) & set(pixels[data.outcomes["part"] != "production"])
    assert len({pixels[own[0]] for own in rows.values()}) == len(rows) == 22
    assert all((data.labels[own] == data.labels[rows["clean"]]).all() for own in rows.values())
