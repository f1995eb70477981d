"""The HTML report as Chromium shows it, on a phone and on a desktop."""

import numpy as np
import pandas as pd
import pytest
from chromium import DESKTOP, PHONE, chromium, text_faults
from history_rows import DROP, labels_of, start, unlabelled, week, weeks
from made_up_estimates import estimates, series
from monitored_rows import COLUMNS, make_rows

import pape
from pape.base.notices import NoticeKind
from pape.estimators.result import CANNOT_TELL

pytestmark = pytest.mark.slow

ODD = "<img src=x onerror=alert(1)> 東京 " + "W" * 80
LAYOUT = """() => {
  const texts = [...document.querySelectorAll('body *')]
    .filter(e => e.checkVisibility() && !e.children.length && e.textContent);
  const clash = (a, b) => a.right > b.left;
  const axes = [...document.querySelectorAll('.plot')].map(plot =>
    [...plot.querySelectorAll('.x')].filter(e => e.checkVisibility()).map(e => e.getBoundingClientRect()));
  return {
    smallest: Math.min(...texts.map(e => parseFloat(getComputedStyle(e).fontSize))),
    overflow: document.documentElement.scrollWidth - innerWidth,
    clashes: axes.filter(ticks => ticks.some((tick, i) => i && clash(ticks[i - 1], tick))).length,
    spills: [...document.querySelectorAll('.plot > .readout')]
      .filter(e => e.getBoundingClientRect().top < e.closest('.chart').getBoundingClientRect().top - 2).length,
    verdict: document.querySelector('#verdict').getBoundingClientRect().bottom,
  };
}"""


def monitored(concept, labelled=1.0):
    rows = pd.concat([make_rows(1_200, seed=1), make_rows(1_600, seed=2, concept=concept)], ignore_index=True)
    rows["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.index // 400 * 7, unit="D")
    rows["label"] = rows.label.where(np.random.default_rng(0).random(len(rows)) < labelled)
    return pape.monitor(make_rows(3_000), rows, **COLUMNS, method="cbpe", timestamp="at", period="week")


def many_segments():
    parts = [series([0.85] * 12, segment=f"shop {number}") for number in range(30)]
    return estimates(
        *parts, series([0.85] * 10 + [0.7] * 2, segment=ODD), series([0.85] * 12, segment="kiosk", rows=9)
    )


def large_errors():
    values = 1e9 * (1 + np.arange(500) / 1_000)
    return estimates(series(values, "mae", 1.2e9, 1e9, period="h", realized=values, labelled_rows=500))


def uncertain():
    notices = {chunk: [CANNOT_TELL(name="accuracy", times=14.0)] for chunk in (0, 2)}
    notices[1] = [NoticeKind("old", "An old warning.")()]
    return estimates(series([0.85] * 3, status=["ok", "ok", "cannot_tell"]), notices=notices)


def past_drops():
    """The largest segment's drops are hairline ones."""
    hairline = series([0.7999, 0.9, 0.9, 0.9] * 7, segment="large", rows=9_000)
    deep = series([0.85] * 2 + [0.6] + [0.85] * 25, segment="small")
    return estimates(series([0.85] * 28, segment="healthy", rows=20_000), hairline, deep)


CASES = {
    "cannot tell": (uncertain, ["Cannot tell", "cannot be relied on in 2024-03: accuracy", "1 warning"]),
    "past drops": (
        past_drops,
        ["No sign of trouble now", "The last drop", "0.7999 (under 1% below the limit of 0.8000"],
    ),
    "no alerts": (lambda: monitored(1), ["No sign of trouble now", "2024-02-12", "intervals held"]),
    "concept shift": (
        lambda: monitored(0.1),
        ["In trouble now", "since 2024-01-22", "accuracy", "concept shift"],
    ),
    "partial labels": (lambda: monitored(1, 0.4), ["No sign of trouble now", "of 2,800 rows have labels"]),
    "many segments": (many_segments, ["In trouble now", "since 2024-11", "<img", "No labels have arrived"]),
    "large errors": (large_errors, ["In trouble now", "since 2024-01-09 09:00", "mae"]),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    page, requests = browser.new_page(viewport=PHONE), []
    page.on("request", lambda request: requests.append(request.url))

    def show(table):
        table.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert len(requests) == 1


@pytest.mark.parametrize("case", CASES)
def test_the_first_screen_answers_and_all_is_legible(show, case):
    make, answers = CASES[case]
    page = show(make())
    verdict = page.inner_text("#verdict")
    assert [answer for answer in answers if answer not in verdict] == []
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        layout = page.evaluate(LAYOUT)
        assert layout.pop("smallest") >= 12 and layout.pop("verdict") < viewport["height"]
        assert layout == {"overflow": 0, "clashes": 0, "spills": 0}
        assert text_faults(page) == []
    assert all("2024-" in plot.locator(".x").first.inner_text() for plot in page.locator(".plot").all()[:3])


def test_each_segment_has_a_row_that_leads_to_its_charts(show):
    page = show(many_segments())
    rows = page.locator("#segments tbody tr").all_inner_texts()
    assert len(rows) == 32 and ODD in rows[0] and "alert since 2024-11" in rows[0]
    assert "kiosk" in rows[-1] and "too small to judge" in rows[-1]
    page.get_by_role("link", name="shop 7", exact=True).click()
    assert page.inner_text(":target h2") == "shop 7: ok" and page.locator(":target .plot").count() == 1
    assert page.locator("img, script").count() == 0


def test_segments_and_alerts_come_worst_first(show):
    page = show(past_drops())
    assert page.locator("#segments tbody th").all_inner_texts() == ["small", "large", "healthy"]
    assert "0.600, 25% below the limit of 0.800" in page.locator("#segments tbody tr").first.inner_text()
    assert "'small'" in page.locator("#alerts ~ ul li").first.inner_text()


def test_the_count_of_warnings_is_that_of_the_list_it_leads_to(show):
    page = show(uncertain())
    page.get_by_role("link", name="1 warning").click()
    (warning,) = page.locator(":target + ul li").all_inner_texts()
    assert "14 times as wide" in warning
    assert "An old warning" in page.inner_text("#other-warnings + ul")
    assert "estimated (0.833 to 0.867)" in page.inner_text(".tiles")


def test_a_concept_shift_s_figures_are_the_table_s(show):
    table = monitored(0.1)
    shift = table.summary.concept_shifts[0]
    rows = table[
        (table["metric"] == shift.metric) & table["chunk"].between(shift.first_chunk, shift.last_chunk)
    ]
    assert f"leave {rows['change_unexplained'].mean():+.3f}" in show(table).inner_text("#concept + ul")


def test_a_withdrawn_alert_and_its_revision_are_shown(browser, tmp_path):
    history = start(tmp_path / "history", "tracker", metrics=["accuracy"])
    rows = week(1, 600, **DROP)
    assert history.update(unlabelled(pd.concat([weeks([0]), rows]))).new_alerts
    history.update(
        labels=labels_of(rows.assign(label=1 * (rows["score"] > 0.5))), output=tmp_path / "page.html"
    )
    page = browser.new_page(viewport=PHONE)
    page.goto((tmp_path / "page.html").as_uri())
    assert "1 earlier alert no longer holds" in page.inner_text("#verdict")
    withdrawn, revised, *_ = page.locator("#revisions ~ ul li").all_inner_texts()
    assert "withdrew the alert" in withdrawn and "now 1.000; at first 0." in revised
    assert page.locator(".plot path.first").count() == 1


def test_hover_sticky_row_names_and_dark_mode(show):
    page = show(estimates(series([0.85, 0.712, 0.85], realized=0.84, labelled_rows=500)))
    page.locator(".strip").nth(1).hover()
    assert page.locator(".readout:visible").inner_text().startswith("2024-02: alert; estimate 0.712")

    page.click("figure summary")
    name = page.locator("figure tbody th").first
    left = name.bounding_box()["x"]
    assert (
        page.locator("figure .scroll").evaluate("box => { box.scrollLeft = 999; return box.scrollLeft }") > 50
    )
    assert name.bounding_box()["x"] == left

    paper = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(page.evaluate(paper)) > 240
    page.emulate_media(color_scheme="dark")
    assert max(page.evaluate(paper)) < 40
