"""When the verdict may be green, and what it says of the labels behind it. All rows are synthetic."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from history_rows import week
from made_up_estimates import estimates, series
from monitored_problems import MULTICLASS, REGRESSION, make_animals, make_prices
from monitored_rows import COLUMNS, make_rows
from scipy.special import expit, rel_entr
from scipy.stats import binom

from pape import Monitor
from pape.monitoring import status
from pape.monitoring.chunk_result import COLLAPSE_THRESHOLD, ChunkResult
from pape.monitoring.output import terminal
from pape.monitoring.output.report import Report
from pape.monitoring.output.web_page import render_report

SIZE = 400
REFERENCE = make_rows(4_000)
OK, LOW = 0.85, 0.7


def report_of(table):
    return Report(table.summary)


def chunks_of(concepts, labels=SIZE):
    rows = pd.concat(make_rows(SIZE, seed, concept=concept) for seed, concept in enumerate(concepts, 1))
    return rows.assign(label=rows["label"].where(rows.index < labels)).reset_index(drop=True)


def rare_positives(count, seed):
    rng = np.random.default_rng(seed)
    score = expit(rng.normal(-3, 1.2, count))
    return pd.DataFrame({"score": score, "label": 1 * (rng.random(count) < score)})


def saved(table, path):
    table.save(path)
    return path.read_text("utf-8")


@pytest.fixture(scope="module", params=["tracker", "cbpe"])
def monitor(request):
    return Monitor(**COLUMNS, method=request.param).fit(REFERENCE)


@pytest.fixture(scope="module")
def lenient(monitor):
    limits = {"accuracy": 0.1, "f1": 0.1, "roc_auc": 0.1}
    return Monitor(**COLUMNS, method=monitor.method, limits=limits).fit(REFERENCE)


def test_a_metric_that_cannot_alert_is_green_in_no_output(tmp_path, capsys):
    fitted = Monitor(**COLUMNS).fit(rare_positives(3_000, 0))
    table = fitted.estimate(rare_positives(1_000, 1).drop(columns="label"), chunks=2)
    f1 = table[table["metric"] == "f1"]
    assert (f1["limit"] == 0).all() and (f1["reference"] > 0).all() and f1["estimate"].notna().all()
    assert set(table["status"]) == {"cannot_tell"}

    document = json.loads(saved(table, tmp_path / "m.summary.json"))
    assert (
        document["status"] == "cannot_tell" and "No alert is possible in chunk 1: f1" in document["message"]
    )
    assert [one["status"] for one in document["latest"]] == ["ok", "cannot_tell", "ok"]
    gauges = saved(table, tmp_path / "m.prom")
    assert 'pape_metric_status{model="m",metric="f1",status="ok"} 0.0' in gauges
    assert 'pape_status{model="m",status="ok"} 0.0' in gauges
    assert 'f1: <span class="state">cannot tell' in saved(table, tmp_path / "m.html")
    terminal.print_estimates(table.summary)
    of_f1 = capsys.readouterr().out.partition("f1 by")[2].partition("roc_auc by")[0]
    assert of_f1.count("cannot tell") == 2 and " ok" not in of_f1

    fitted.limits = {"f1": 0.001}
    assert report_of(fitted.estimate(rare_positives(1_000, 1).drop(columns="label"))).status == "ok"


@pytest.mark.parametrize(
    ("settings", "scale"),
    [
        ({"metrics": ["recall"], "limits": {"recall": 0}}, 1),
        ({"metrics": ["accuracy", "brier"], "limits": {"brier": 1}}, 1),
        ({"metrics": ["accuracy", "precision"], "limits": {"accuracy": 0.1}}, 0.4),  # No row is flagged.
    ],
)
def test_a_limit_at_the_worst_value_or_an_undefined_metric_is_not_ok(settings, scale):
    production = make_rows(SIZE, 1).drop(columns="label").assign(score=lambda rows: scale * rows["score"])
    table = Monitor(**COLUMNS, method="cbpe", **settings).fit(REFERENCE).estimate(production)
    assert {*table["status"], report_of(table).status} == {"cannot_tell"}


def test_beside_a_metric_that_cannot_alert_another_s_drops_still_begin_and_end():
    fitted = Monitor(**COLUMNS, method="cbpe", metrics=["accuracy", "f1"], limits={"f1": 0}).fit(REFERENCE)
    table = fitted.estimate(chunks_of([0, 1, 0]), chunk_size=SIZE)
    found = report_of(table)
    assert table["status"][::2].tolist() == ["alert", "cannot_tell", "alert"]
    assert [incident.state for incident in found.incidents] == ["ongoing", "ended"]
    assert [one.state for one in found.series] == ["alert", "cannot_tell"]


def test_a_limit_allows_for_the_noise_of_a_small_reference():
    """On a chunk eight times its size, the reference's noise is nearly all there is."""
    fitted = Monitor(**COLUMNS, method="cbpe", metrics="accuracy").fit(REFERENCE[:250])
    (row,) = fitted.estimate(make_rows(2_000, 1)).itertuples()
    error = math.sqrt(row.reference * (1 - row.reference) * (1 / 250 + 1 / 2_000))
    assert (row.reference - row.limit) / error == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("labels", [40, SIZE])
def test_a_concept_shift_for_the_worse_is_not_green_though_no_limit_is_passed(lenient, labels):
    found = report_of(lenient.estimate(chunks_of([1, 1, *[0.2] * 6], labels), chunk_size=SIZE))
    assert not found.incidents and found.status == "cannot_tell"
    assert found.grounds.startswith("Labels show a concept shift for the worse")
    assert {one.state for one in found.series} == {"cannot_tell"}


@pytest.mark.parametrize(
    ("metric", "limit", "verdict"), [("accuracy", 0.8, "ok"), ("mae", 0.9, "cannot_tell")]
)
def test_only_a_concept_shift_for_the_worse_is_trouble(metric, limit, verdict):
    assert (
        report_of(estimates(series([OK] * 2, metric, limit, concept_shift=["", "above"]))).status == verdict
    )


def test_a_recovery_that_labels_confirm_is_green_with_or_without_an_alert(monitor, lenient):
    rows = chunks_of([1, 1, *[0] * 6, 1])
    for fitted in (monitor, lenient):
        assert report_of(fitted.estimate(rows[:-SIZE], chunk_size=SIZE)).status != "ok"
        assert report_of(fitted.estimate(rows, chunk_size=SIZE)).status == "ok"


def checked(misses, **columns):
    """Every realized value is within the limit. None stands for a chunk without labels."""
    realized = [np.nan if miss is None else OK + 0.05 * miss for miss in misses]
    labelled = [0 if miss is None else 50 for miss in misses]
    return series([OK] * len(misses), realized=realized, labelled_rows=labelled, **columns)


@pytest.mark.parametrize("n_series", [1, 30])
def test_recent_misses_are_judged_by_the_binomial_test(n_series):
    others = [checked([0] * 12, segment=f"other {number}") for number in range(n_series - 1)]
    for n_misses in range(7):
        misses = [1] * 2 + [1] * n_misses + [0] * (10 - n_misses)
        found = report_of(estimates(checked(misses, segment="own"), *others))
        is_chance = binom.sf(n_misses - 1, 10, 0.05) >= status.MISS_TEST_LEVEL / n_series
        assert found.status == ("ok" if is_chance else "cannot_tell")
    assert "chance allows (6 of the last 10): accuracy in segment 'own'" in found.grounds


def test_misses_are_outdated_by_later_checks_or_another_model_but_not_by_time():
    def verdict(later, **columns):
        return report_of(estimates(checked([1] * 5 + later, **columns))).status

    assert [verdict([None] * 20), verdict([0] * 3), verdict([0] * 7)] == ["cannot_tell", "cannot_tell", "ok"]
    assert verdict([None], model=["old"] * 5 + ["new"]) == "ok"


def test_misses_during_a_drop_are_past_once_labels_show_its_end():
    table = estimates(series([OK] * 7, realized=[LOW] * 5 + [OK, np.nan], labelled_rows=[1_000] * 6 + [0]))
    assert report_of(table).status == "ok"


def test_a_few_labels_check_an_interval_but_do_not_end_a_drop_that_only_labels_showed():
    found = report_of(estimates(series([OK, OK], realized=[LOW, OK], labelled_rows=[1_000, 25])))
    assert found.coverage == {"accuracy": (1, 2)}
    assert [incident.state for incident in found.incidents] == ["unresolved"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "make"),
    [
        (COLUMNS, lambda count, seed: make_rows(count, seed, spread=4)),  # Its AUROC is often 1.
        (MULTICLASS, make_animals),
        (REGRESSION, make_prices),
    ],
)
def test_with_25_labels_a_healthy_model_s_intervals_hold_and_its_verdict_is_green(columns, make):
    rows, label = make(40 * 200, 1), columns["label"]
    rows[label] = rows[label].where(rows.index % 200 < 25)
    table = Monitor(**columns).fit(make(2_000, 0)).estimate(rows, chunk_size=200)
    assert all(of > 35 and held / of >= 0.85 for held, of in report_of(table).coverage.values())
    so_far = ([point for point in table.summary.points if point.chunk < end] for end in range(1, 41, 3))
    assert {status.Health(points, 0.95).verdict.status for points in so_far} == {"ok"}


@pytest.mark.parametrize("labels", [10, 40])
def test_the_first_screen_says_how_long_a_collapse_would_take_to_show(labels, tmp_path, capsys):
    """Scores of 0.4 and 0.6 give every label the same divergence."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"score": np.tile([0.4, 0.6], 20_000)})
    rows["label"] = 1 * (rng.random(len(rows)) < rows["score"])
    production = rows[:1_000].assign(label=rows["label"].where(rows.index % 500 < labels))
    table = Monitor(**COLUMNS, method="cbpe").fit(rows).estimate(production, chunks=2)
    (delay,) = {
        one["collapse_delay"] for one in json.loads(saved(table, tmp_path / "m.summary.json"))["latest"]
    }
    assert delay == pytest.approx(COLLAPSE_THRESHOLD / labels / rel_entr(0.5, [0.4, 0.6]).sum(), rel=0.2)

    terminal.print_verdict(table.summary)
    on_page = render_report(table.summary).partition('id="verdict"')[2].partition("</section>")[0]
    for said in (capsys.readouterr().out, on_page):
        assert f"has {labels} labels" in said and f"about {delay} chunks" in said


def test_a_regression_s_collapse_is_that_of_shuffled_labels():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"forecast": rng.normal(0, 0.5, 6_000)})
    rows["price"] = rows["forecast"] + rng.normal(size=len(rows))
    table = Monitor(**REGRESSION).fit(rows[:3_000]).estimate(rows[3_000:], chunks=1)
    divergence = table.summary.points[0].collapse_divergence
    assert divergence / 3_000 == pytest.approx((0.5 - math.log(1.5)) / 2, rel=0.2)


@pytest.mark.parametrize(("labels", "has"), [(0, "no labels"), (3, "3 labels")])
def test_without_labels_that_count_a_collapse_would_not_show(monitor, labels, has):
    rows = pd.concat([chunks_of([1]), chunks_of([1], labels)])
    said = report_of(monitor.estimate(rows, chunk_size=SIZE)).trust()[-1]
    assert f"has {has}." in said and said.endswith("would not show.")


def test_with_segments_the_slowest_is_named():
    rows = chunks_of([1, 1])
    rows["label"] = rows["label"].mask(rows["city"] == "Rome")
    table = Monitor(**COLUMNS, method="cbpe", segment="city").fit(REFERENCE).estimate(rows)
    said = report_of(table).trust()[-1]
    assert f"has {rows['label'].count()} labels" in said and "would not show in segment 'Rome'" in said


def test_that_no_labels_have_arrived_is_said_once(capsys):
    table = Monitor(**COLUMNS).fit(REFERENCE[:500]).estimate(chunks_of([1], labels=0))
    terminal.print_verdict(table.summary)
    assert capsys.readouterr().out.count("have arrived") == 1


def test_results_as_the_last_release_stored_them_open_and_give_no_figure(history, monkeypatch):
    def as_released(result, to_json=ChunkResult.to_json):
        stored = to_json(result) | {"can_alert": True}
        del stored["collapse_divergence"]
        return stored

    monkeypatch.setattr(ChunkResult, "to_json", as_released)
    history.update(week(0))
    found = report_of(history.report())
    assert (found.status, found.trust()[-1]) == ("ok", "The judged period has 350 labels.")
