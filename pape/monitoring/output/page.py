"""The self-contained HTML report."""

import base64
import io
from importlib.resources import files

import jinja2
import pandas as pd

from pape.monitoring.output.plots import plot_estimates
from pape.monitoring.summary import Summary, alert_lines, format_rows, most_telling

MOST_FIGURES = 12
MOST_ROWS = 1_000
MOST_FEATURES = 10


def render_report(table: pd.DataFrame, summary: Summary) -> str:
    source = files("pape.monitoring.output").joinpath("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    chunks = table.drop_duplicates("chunk")
    segments = _segments_by_alerts(table)
    return template.render(
        summary=summary,
        chunks=len(chunks),
        rows=int(chunks["rows"].sum()),
        alerts=alert_lines(table),
        figures=[(name, _figure(rows, summary.confidence)) for name, rows in segments[:MOST_FIGURES]],
        segments=len(segments),
        features=list(summary.shifted_features.items())[:MOST_FEATURES],
        tables={metric: _details(rows) for metric, rows in table.groupby("metric", sort=False)},
    )


def _segments_by_alerts(table: pd.DataFrame) -> list[tuple[object, pd.DataFrame]]:
    if "segment" not in table:
        return [(None, table)]
    # Segment names go in headings, where the browser has a font for every script.
    segments = [(name, rows.drop(columns="segment")) for name, rows in table.groupby("segment", sort=False)]
    return sorted(segments, key=lambda segment: -(segment[1]["alert"] | segment[1]["realized_alert"]).sum())


def _figure(rows: pd.DataFrame, confidence: float) -> str:
    image = io.BytesIO()
    plot_estimates(rows, confidence).savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode("ascii")


def _details(rows: pd.DataFrame) -> pd.DataFrame:
    shown = most_telling(rows, MOST_ROWS)
    return format_rows(shown).assign(
        **{"shifted features": shown["shifted_features"], "warnings": shown["warnings"]}
    )
