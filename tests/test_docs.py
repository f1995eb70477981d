"""The docs' tables match the reference runs, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILL = runpy.run_path(str(ROOT / "scripts/fill_tables.py"))
PAGES = [*FILL["PAGES"], ROOT / "results/reference/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if b"<!-- table" in page.read_bytes()], ids=lambda p: p.name
)
def test_result_tables_are_those_of_the_reference_runs(page):
    text = page.read_text("utf-8")
    assert text == FILL["filled"](text), "Run scripts/fill_tables.py."


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
