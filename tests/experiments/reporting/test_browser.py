"""The benchmark's page as Chromium shows it, on a phone and on a desktop."""

from pathlib import Path

import numpy as np
import pytest
from chromium import DESKTOP, PHONE, chromium, text_faults
from made_up_runs import made_up_run

from pape.experiments.reporting import Run, write_report
from pape.experiments.reporting.figures.plotting import style_of

pytestmark = pytest.mark.slow

REFERENCE = Path(__file__).parents[3] / "results/reference"
RUNS = ["quick", "labels"]  # the one has the paper's claims, and the other the longest tables
AS_SHOWN = """(image, colours) => colours.map(colour => {
  const canvas = document.createElement('canvas').getContext('2d');
  canvas.filter = getComputedStyle(image).filter;
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for name in RUNS:
        write_report(Run.load(REFERENCE / name), folder / name)
    return folder


@pytest.fixture
def show(browser, reports):
    def show(name, **options):
        page = browser.new_page(**options)
        page.goto((reports / name / "report.html").as_uri())
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        return page

    yield show
    for context in browser.contexts:
        context.close()


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize("name", RUNS)
def test_no_text_overlaps_or_is_clipped(show, name, viewport):
    page = show(name, viewport=viewport)
    assert text_faults(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_a_phone_shows_each_claims_verdict_without_scrolling(show):
    claims = show("quick", viewport=PHONE).locator("table", has_text="PAPE is best on")
    verdicts = claims.locator("tbody td:first-of-type").all()
    assert [verdict.inner_text()[:5] in ("Holds", "Fails") for verdict in verdicts] == [True] * 3
    assert all(
        verdict.evaluate("cell => cell.getBoundingClientRect().right < innerWidth") for verdict in verdicts
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_methods_colour_stands_out_from_a_figure(show, scheme):
    """WCAG 2 asks a contrast of 3 to 1 of a graphic's parts."""
    keys = {
        key for path in REFERENCE.glob("*/manifest.json") for key in Run.load(path.parent).manifest["methods"]
    }
    run = made_up_run(dict.fromkeys([*keys, *(f"own{n}" for n in range(30))], 1), chunks=1)
    colours = sorted({style_of(run, key)["color"] for key in run.manifest["methods"]})
    image = show("quick", color_scheme=scheme).locator("img").first
    shown = np.array(image.evaluate(AS_SHOWN, ["white", *colours])) / 255
    linear = np.where(shown <= 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4)
    paper, *marks = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    assert (paper < 0.1) == (scheme == "dark")
    contrasts = {colour: max(mark / paper, paper / mark) for colour, mark in zip(colours, marks, strict=True)}
    assert {colour: contrast for colour, contrast in contrasts.items() if contrast < 3} == {}
