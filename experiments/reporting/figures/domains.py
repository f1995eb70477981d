"""Each method's estimates against the realized values."""

import numpy as np

from pape.experiments.reporting.analysis.cases import metric_label
from pape.experiments.reporting.analysis.study import Analysis
from pape.experiments.reporting.figures import plotting
from pape.experiments.reporting.figures.plotting import Drawing
from pape.experiments.reporting.text import wording


def estimated_against_realized(analysis: Analysis) -> Drawing | None:
    """Of the first metric."""
    metric = analysis.ranked_on.metrics[0]
    scores = analysis.scores.by_metric[metric]
    methods = [key for key in analysis.answered if scores.estimate[key].notna().any()]
    if not methods:
        return None
    realized = scores.cases["realized"]
    errors = scores.average(scores.absolute_error)
    scale, unit = wording.unit_of(analysis.run, metric)
    values = np.append(scores.estimate[methods], realized)
    ends = np.nanmin(values), np.nanmax(values)
    figure, panels, columns = plotting.new_panels(analysis.view.width, len(methods), 1.7)
    for axes, method in zip(panels, methods, strict=True):
        axes.plot(ends, ends, color=plotting.GREY, linewidth=0.6)
        style = plotting.style_of(
            analysis.run, method, linestyle="", marker="o", markersize=2.5, markeredgewidth=0.4
        )
        axes.plot(realized, scores.estimate[method], **style)
        axes.set_title(plotting.elide(wording.figure_label(analysis, method), analysis.view.width / columns))
        axes.text(
            0.97, 0.04, f"MAE {scale * errors[method]:.3g}", transform=axes.transAxes, ha="right", size=8
        )
    figure.supxlabel(f"{metric_label(metric)}, realized", size="medium")
    figure.supylabel(f"{metric_label(metric)}, estimated", size="medium")
    notes = [
        f"A point is one model on one {'domain' if scores.has_domains else 'chunk'}, and a perfect estimate lies on "
        f"the line. MAE is the mean absolute error{unit.replace(',', ', in')}.",
        wording.extent_note(scores.cases),
        *wording.notes_on(analysis, methods),
    ]
    return Drawing("Estimated against realized", figure, notes)
