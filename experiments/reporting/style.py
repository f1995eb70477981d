"""The look that all figures share, and their saving as PNG and PDF."""

import textwrap
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from pape.base.atomic import atomic_path
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.table import one_line

WIDTH = 7.0  # inches: the text width of a two-column paper
GREY = "#666666"
TEST_SET_GREY = "#999999"
SETTINGS = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.dpi": 200,
    "font.size": 8,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "legend.columnspacing": 1.2,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
}

# Okabe and Ito's palette for the main methods and Paul Tol's for the rest. No palette keeps this many
# colours apart for every reader, so each method has its own marker too.
_LOOKS = {
    "test_set": (TEST_SET_GREY, "x"),
    "reverse_testing": ("#CC79A7", "v"),
    "cot": ("#999933", "<"),
    "atc": ("#56B4E9", ">"),
    "doc": ("#882255", "P"),
    "cbpe": ("#E69F00", "s"),
    "importance_weighting": ("#009E73", "^"),
    "pape": ("#0072B2", "o"),
    "doubly_robust": ("#D55E00", "D"),
    "average_confidence": ("#DDCC77", "p"),
    "cott": ("#666633", "3"),
    "classwise_atc": ("#44AA99", "4"),
    "classwise_doc": ("#AA4499", "+"),
    "label_shift_em": ("#CC6677", "h"),
    "bbse": ("#663333", "X"),
    "importance_weighting_kliep": ("#117733", "2"),
    "pape_kliep": ("#332288", "d"),
    "oracle_weights": ("#555555", "1"),
    "oracle_probabilities": ("#000000", "*"),
}
_SPARE_COLOURS = ["#EE3377", "#222255", "#33BBEE", "#CC3311", "#225555", "#997700", "#AA3377"]
_SPARE_MARKERS = "osD^vPXph<>"
_TICK_STEPS = [(1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)]


def look(findings: Findings, method: str, **changes: Any) -> dict[str, Any]:
    """A method's colour and marker. They follow from its key, and so are the same in every run."""
    if method in _LOOKS:
        colour, marker = _LOOKS[method]
        line = ":" if findings.is_oracle(method) else "-"
        return {"color": colour, "marker": marker, "linestyle": line, **changes}
    code = zlib.crc32(method.encode())
    parent = findings.run.parent(method)
    return {
        "color": _LOOKS[parent][0] if parent in _LOOKS else _SPARE_COLOURS[code % len(_SPARE_COLOURS)],
        "marker": _SPARE_MARKERS[code % len(_SPARE_MARKERS)],
        "markerfacecolor": "white",
        "linestyle": "--",
        **changes,
    }


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def short(label: str) -> str:
    """A label that leaves room for the plot. Its end is kept, since the marks are there."""
    label = one_line(label)
    return label if len(label) <= 56 else f"{label[:34]}…{label[-20:]}"


def add_legend(figure: Figure, findings: Findings, methods: list[str]) -> None:
    """Name the methods above the plot, and make the figure taller by what that takes."""
    labels = [short(findings.label(method)) for method in methods]
    handles = [Line2D([], [], **look(findings, method)) for method in methods]
    columns = int(np.clip(130 // (max(map(len, labels)) + 7), 1, 6))
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.16 * -(-len(methods) // columns))


def label_log_axis(axis: Axis, gap: float = 0.09) -> None:
    """Put round numbers on a plotted logarithmic axis, at least `gap` of its length apart."""
    low, high = axis.get_view_interval()
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    even = [ticker.MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high) for bins in (8, 4)]
    ladders = [np.outer(decades, steps).ravel() for steps in _TICK_STEPS]
    for ladder in [*map(np.asarray, even), *ladders] if high / low < 2.5 else ladders:
        ticks = ladder[(low <= ladder) & (ladder <= high)]
        if np.all(np.diff(np.log(ticks)) >= gap * np.log(high / low)):
            break
    axis.set_ticks(ticks)
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(ticker.NullLocator())


@dataclass
class Drawing:
    title: str
    figure: Figure
    notes: list[str]

    def save(self, stem: Path) -> None:
        """Print the notes at the foot, where they stay with the figure, and write both formats."""
        lines = textwrap.wrap(one_line(" ".join(self.notes)), 145)
        self.figure.supxlabel("\n".join(lines), x=0.008, ha="left", fontsize=6.3, color=GREY)
        self.figure.set_figheight(self.figure.get_figheight() + 0.11 * len(lines))

        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        with atomic_path(stem.with_suffix(".png")) as scratch:
            # A palette makes the file a third of the size.
            pixels.quantize(dither=Image.Dither.NONE).save(scratch)

        self.figure.set_layout_engine(None)  # laying out is the slow part, and is done
        with atomic_path(stem.with_suffix(".pdf")) as scratch:
            self.figure.savefig(scratch, metadata={"CreationDate": None})
