"""Chromium, and the faults of a page that only a browser shows."""

import os
import shutil
from contextlib import contextmanager

import pytest

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}

_TEXT_FAULTS = """() => {
  const SLACK = 1.5;  // pixels: a line's box is a little larger than its letters
  const lines = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode();) {
    if (!node.data.trim() || !node.parentElement.checkVisibility({visibilityProperty: true})) continue;
    const range = new Range();
    range.setStart(node, node.data.search(/\\S/));
    range.setEnd(node, node.data.trimEnd().length);
    for (const box of range.getClientRects())
      if (box.width > 1) lines.push({box, node, text: node.data.trim().slice(0, 60)});
  }

  const overlapping = [];
  lines.sort((a, b) => a.box.top - b.box.top);
  lines.forEach((a, place) => {
    for (let next = place + 1, b; (b = lines[next]) && b.box.top < a.box.bottom - a.box.height / 4; next++)
      if (a.node !== b.node && Math.min(a.box.right, b.box.right) - Math.max(a.box.left, b.box.left) > SLACK)
        overlapping.push(`${a.text} | ${b.text}`);
  });

  const cuts = (element, box) => {
    const style = getComputedStyle(element), edge = element.getBoundingClientRect();
    if (style.overflow === 'visible' && !element.matches('th, td')) return false;
    // A wide table may scroll sideways. Nothing tells a reader that rows lie below a box.
    const right = ['auto', 'scroll'].includes(style.overflowX) ? Infinity : edge.right;
    return Math.max(edge.left - box.left, box.right - right, edge.top - box.top, box.bottom - edge.bottom) > SLACK;
  };
  const isClipped = (element, box) =>
    element !== document.body && (cuts(element, box) || isClipped(element.parentElement, box));
  const clipped = lines.filter(line => isClipped(line.node.parentElement, line.box)).map(line => line.text);
  return [...overlapping.map(text => `overlapping: ${text}`), ...clipped.map(text => `clipped: ${text}`)];
}"""


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on the PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def text_faults(page):
    """Each line of text that lies over another, leaves its cell, or is cut off by a box around it."""
    return page.evaluate(_TEXT_FAULTS)
