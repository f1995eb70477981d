"""The paper's three figures and its supplement's tables."""

import io
from itertools import combinations

import matplotlib.style
import numpy as np
import pytest
from made_up_runs import REFERENCE, analysis_of, made_up_run
from PIL import Image
from scipy import stats

from pape.experiments.reporting import markdown_tables
from pape.experiments.reporting.analysis.study import Study
from pape.experiments.reporting.figures.catalogue import PROBLEM_FIGURES, draw_figures
from pape.experiments.reporting.figures.plotting import SETTINGS, export
from pape.experiments.reporting.merge import merge_runs
from pape.experiments.reporting.text import published

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

THE_EIGHT = dict.fromkeys(published.TABLE, 2) | {"pape": 1}
WITH_OTHERS = THE_EIGHT | {"doubly_robust": 0.5, "mine": 3}


def draw(name, run, **options):
    with matplotlib.style.context(SETTINGS):
        return PROBLEM_FIGURES[name](analysis_of(run, **options))


def legend(drawing):
    return [text.get_text() for text in drawing.figure.legends[0].get_texts()]


def row_of(table, *names):
    rows = [
        [cell.strip(" ").replace("*", "") for cell in line.split("|")[1:-1]] for line in table.splitlines()
    ]
    (row,) = (row[len(names) :] for row in rows if tuple(row[: len(names)]) == names)
    return row


def sized_run(datasets, **manifest):
    run = made_up_run(WITH_OTHERS, datasets, figures=["chunk_size"], **manifest)
    run.chunks["size"] = np.resize(published.FIGURE_3_SIZES, len(run.chunks))
    return run


def test_figure_1_has_pape_alone_on_the_papers_scenario_even_if_another_is_longer():
    run = made_up_run(WITH_OTHERS, ["employment_CA", "income_CA", "income_TX"])
    run.estimates = run.estimates.query("dataset != 'income_CA' or model != 'lightgbm' or chunk < 15")
    drawing = draw("timeline", run)
    assert legend(drawing) == ["Realized", "pape", "Test set", "Reference", "Production"]
    (axes,) = drawing.figure.axes
    _, pape, test_set = axes.lines
    rows = run.estimates.query("dataset == 'income_CA' and model == 'lightgbm' and metric == 'roc_auc'")
    np.testing.assert_allclose(pape.get_xydata(), rows.query("method == 'pape'")[["chunk", "estimate"]])
    assert test_set.get_ydata() == pytest.approx([REFERENCE] * 2)
    assert [(span.get_x(), span.get_width()) for span in axes.patches] == [(-0.5, 5), (4.5, 10)]
    assert "income in California. This is that scenario." in " ".join(drawing.notes)


def test_both_shades_of_figure_1_survive_in_the_png():
    figure = draw("timeline", made_up_run()).figure
    pixels = np.asarray(Image.open(io.BytesIO(export(figure, "")[0])).convert("RGB"))
    colours, counts = np.unique(pixels.reshape(-1, 3), axis=0, return_counts=True)
    widespread = colours[counts > 0.1 * counts.sum()].tolist()
    assert len(widespread) == 3 and [255, 255, 255] in widespread


def test_figure_2_has_all_eight_methods_and_the_others_have_a_figure_of_their_own():
    run = made_up_run(WITH_OTHERS)
    assert legend(draw("error_by_change", run)) == list(THE_EIGHT)
    assert legend(draw("error_by_change_focus", run)) == ["test_set", "pape", "doubly_robust (ours)", "mine"]
    assert legend(draw("timeline_focus", run))[:4] == ["Realized", "pape", "mine", "95% interval of mine"]


@pytest.mark.parametrize(
    ("noise", "options", "names"),
    [
        (WITH_OTHERS, {}, ["timeline", "timeline_focus"]),
        (THE_EIGHT, {}, ["timeline"]),
        (THE_EIGHT, {"focus": "cbpe"}, ["timeline", "timeline_focus"]),
        ({"cbpe": 1, "mine": 1}, {}, ["timeline"]),
    ],
)
def test_a_second_figure_is_drawn_only_if_it_adds_something(noise, options, names):
    figures = draw_figures(
        Study(made_up_run(noise, metrics=["f1"], chunks=2, figures=["timeline"]), **options)
    )
    assert [figure.name for figure in figures if figure.name.startswith("timeline")] == names


@pytest.mark.parametrize("name", ["error_by_change", "error_by_change_focus", "chunk_size", "timeline_focus"])
def test_no_methods_line_can_hide_anothers(name):
    axes = draw(name, sized_run(["income_MA"])).figure.axes[0]
    lines = [line for line in axes.lines if line.get_marker() not in ("None", ".")]
    assert {line.get_markerfacecolor() for line in lines} == {"none"}
    (solid,) = (line for line in lines if not line.is_dashed())
    others = [line for line in lines if line is not solid]
    assert others and all(line.get_zorder() > solid.get_zorder() for line in others)
    looks = [(line.get_marker(), line.get_markersize()) for line in lines]
    assert all(one != other for one, other in combinations(looks, 2))


def test_figure_3_and_its_table_set_the_papers_scenario_beside_the_published_values():
    run = sized_run(["employment_CA", "employment_MA"])
    rows = run.estimates.query("dataset == 'employment_CA' and model == 'lightgbm' and metric == 'roc_auc'")
    rows = rows.query("method == 'pape'").merge(run.chunks)
    expected = (rows["estimate"] - rows["realized"]).abs().groupby(rows["size"]).mean()
    drawing = draw("chunk_size", run)
    ours, theirs, *_ = drawing.figure.axes
    assert (ours.get_title(), theirs.get_title()) == ("AUROC, this run", "AUROC, published (California)")
    assert ours.get_ylim() == theirs.get_ylim()
    np.testing.assert_allclose(ours.lines[-1].get_xydata(), expected.reset_index())
    assert theirs.lines[-1].get_xydata()[[0, -1]].tolist() == [[100, 0.0257], [5_000, 0.0037]]
    assert legend(drawing)[-1] == "Reverse testing, uncorrected (published only)"
    assert "This is that scenario." in " ".join(drawing.notes)

    table = markdown_tables(run)["chunk_size"]
    assert row_of(table, "pape", "this run") == [f"{error:.4f}" for error in expected]
    assert row_of(table, "PAPE", "published") == ["0.0257", "0.0179", "0.0104", "0.0073", "0.0053", "0.0037"]


@pytest.mark.parametrize(("name", "dataset"), [("timeline", "income_CA"), ("chunk_size", "employment_CA")])
def test_a_caption_says_when_the_data_is_not_the_papers(name, dataset):
    assert "The data here is not the paper's." in " ".join(draw(name, sized_run(["employment_MA"])).notes)
    shuffled = sized_run([dataset], config={"shuffle_production": True})
    for run in (shuffled, merge_runs({"a": shuffled, "b": shuffled})):
        assert "settings are not the paper's: shuffle_production." in " ".join(draw(name, run).notes)


def test_errors_in_the_metrics_own_units_and_relative_to_the_test_sets():
    run = made_up_run()
    run.estimates["se"] *= run.estimates["chunk"]  # so that these are no multiple of NMAE and NRMSE

    def errors(method):
        rows = run.estimates[(run.estimates["method"] == method) & (run.estimates["metric"] == "f1")]
        error = rows["estimate"] - rows["realized"]
        return np.array([error.abs().mean(), np.sqrt((error**2).mean())])

    tables = markdown_tables(run)
    assert row_of(tables["mae"], "pape")[-1] == "{:.4f} / {:.4f}".format(*errors("pape"))
    relative = errors("pape") / errors("test_set")
    assert row_of(tables["mae_relative"], "pape")[-1] == "{:.2f} / {:.2f}".format(*relative)
    assert "mae_relative" not in markdown_tables(run, methods=["pape", "cbpe"])


def test_the_papers_test_on_squared_errors():
    run = made_up_run({"pape": 1, "mine": 1.1}, metrics=["f1"])
    squares = analysis_of(run).scores.loss ** 2
    p_value = stats.ttest_rel(squares["pape"], squares["mine"], alternative="less").pvalue
    change = np.sqrt(squares["mine"].mean() / squares["pape"].mean()) - 1
    tables = markdown_tables(run)
    assert row_of(tables["papers_test_squared"], "mine") == [f"{change:+.1%}", f"{p_value:.3f}"]
    assert row_of(tables["papers_test"], "mine")[1] != f"{p_value:.3f}"
