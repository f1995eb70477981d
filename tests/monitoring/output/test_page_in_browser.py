"""The HTML report as Chromium shows it, on a phone and on a desktop."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from made_up_estimates import estimates, series
from monitored_rows import COLUMNS, make_rows

import pape

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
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


CASES = {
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
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on the PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
    assert all("2024-" in plot.locator(".x").first.inner_text() for plot in page.locator(".plot").all()[:3])


def test_each_segment_has_a_row_that_leads_to_its_charts(show):
    page = show(many_segments())
    rows = page.locator("#segments tbody tr").all_inner_texts()
    assert len(rows) == 32 and ODD in rows[0] and "alert since 2024-11" in rows[0]
    assert "kiosk" in rows[-1] and "too small to judge" in rows[-1]
    page.get_by_role("link", name="shop 7", exact=True).click()
    assert page.inner_text(":target h2") == "shop 7: ok" and page.locator(":target .plot").count() == 1
    assert page.locator("img, script").count() == 0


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
