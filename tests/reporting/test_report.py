import dataclasses
import html
import re

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from made_up_runs import made_up_run
from markdown_it import MarkdownIt

from pape.experiments.reporting import write_report
from pape.experiments.reporting.figures import FIGURES
from pape.experiments.reporting.findings import Findings
from pape.experiments.reporting.method_tables import main_table
from pape.experiments.reporting.scenario_tables import breakdown_tables
from pape.experiments.reporting.style import SETTINGS, look
from pape.experiments.reporting.table import Table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

ODD_TEXT = r"<b>a|b</b> $\x^{ & 5% *c* _d_ [e](f) `g` &amp; #~"


def designed_run(**options):
    noise = {"cot": 2, "pape": 1, "pape_isotonic": 1.2, "mine": 2, "oracle_weights": 0.7}
    run = made_up_run(noise, chunks=24, metrics=["accuracy", "f1"], figures=list(FIGURES), **options)
    run.chunks["size"] = np.tile([100, 1000], 12)
    run.chunks["condition"] = np.repeat(["no shift", "covariate shift", "covariate shift", "label shift"], 6)
    run.chunks["strength"] = np.repeat([0, 1, 2, np.nan], 6)
    return run


def draw(name, run):
    with matplotlib.style.context(SETTINGS):
        return FIGURES[name](Findings(run))


def figures_in(folder):
    return {path.name for path in folder.glob("figures/*")}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every figure and table, with odd text wherever a user writes, and a method that crashed once."""
    run = designed_run(data_note=f"Made up. {ODD_TEXT}", command=ODD_TEXT, models=["=1+1", ODD_TEXT])
    run.manifest["methods"]["mine"]["label"] = ODD_TEXT
    run.estimates.loc[run.estimates.eval("method == 'mine' and chunk == 7"), "estimate"] = np.nan
    failure = {"dataset": "employment_MA", "model": "", "method": "mine", "stage": "estimate"}
    dropped = {"dataset": "income_WY", "model": "xgboost", "status": "dropped", "reason": "too few chunks"}
    run = dataclasses.replace(
        run,
        failures=pd.DataFrame([failure | {"error": f"KeyError:\n{ODD_TEXT}"}]),
        scenarios=pd.concat([run.scenarios, pd.DataFrame([dropped])]),
    )
    folder = tmp_path_factory.mktemp("report")
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own settings must not reach the figures
        write_report(run, folder)
    return folder


def test_every_figure_is_written_in_both_formats(report):
    assert figures_in(report) == {f"{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf")}
    assert not any(b"/Type3" in path.read_bytes() for path in report.glob("figures/*.pdf"))


def test_the_page_is_self_contained_and_complete(report):
    page = (report / "report.html").read_text("utf-8")
    links = re.findall(r'(?:src|href)="(.{1,5})', page)
    assert links.count("data:") == len(FIGURES)
    assert all(link.startswith(("data:", "#")) for link in links)
    for part in [
        "Leaderboard",
        "Worst scenarios",
        "KeyError",
        "too few chunks",
        "incomplete",
        "blocks of",
        "†",
    ]:
        assert part in page


def test_users_text_stays_text_in_every_file(report):
    page = (report / "report.html").read_text("utf-8")
    assert "<b>" not in page
    assert f"<pre>{ODD_TEXT}</pre>" in html.unescape(page)
    assert "'=1+1" in pd.read_csv(report / "breakdown.csv")["group"].tolist()
    assert r"\x" not in (report / "details.tex").read_text("utf-8")


@pytest.mark.parametrize("text", [ODD_TEXT, "- item", "# heading", "__a__ b_c", "![a](b)", "~~a~~", "a\\"])
def test_markdown_renders_back_to_the_same_text(text):
    markdown = Table("Title", ["Name"], [[text]], [text]).to_markdown()
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert f">{html.escape(text)}</td>" in rendered
    assert f"<p>{html.escape(text)}</p>" in rendered


def test_latex_and_the_terminal_get_no_commands():
    table = Table("Title", ["Name"], [["[a]_b & \\c 5%\n\x1b[2J"]], [])
    assert r"{[}a{]}\_b \& \textbackslash{}c 5\% {[}2J \\" in table.to_latex()
    assert "\x1b" not in table.to_text()


def test_every_figure_and_table_of_results_says_what_data_it_rests_on(tmp_path, report, monkeypatch):
    footers = []
    monkeypatch.setattr("matplotlib.figure.Figure.supxlabel", lambda _, text, **__: footers.append(text))
    write_report(made_up_run(chunks=2), tmp_path)
    assert [footer[:25] for footer in footers] == ["Random numbers made up fo"] * 2
    tables = (report / "details.tex").read_text("utf-8")
    assert tables.count("Made up.") == tables.count(r"\begin{table}") > 8


def test_published_numbers_are_marked_and_shown_only_when_asked_for():
    text = " ".join(main_table(Findings(made_up_run(published_table=True))).to_text().split())
    for part in [
        "Published AUROC",
        "0.99 / 1.45",
        "scored 2 scenarios against those 959",
        "doubly_robust (ours)",
    ]:
        assert part in text
    assert "Published" not in main_table(Findings(made_up_run())).to_text()


def test_nothing_scored_still_gives_a_report_and_no_figure_of_the_run_before(tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ["timeline.png", "ablation.pdf", "my_own.png"]:
        (tmp_path / "figures" / name).touch()
    nothing = dict.fromkeys(["estimates", "chunks", "timeline", "costs"], pd.DataFrame())
    text = write_report(dataclasses.replace(designed_run(), **nothing), tmp_path)
    assert "Nothing was scored" in text
    assert figures_in(tmp_path) == {"my_own.png"}
    assert pd.read_csv(tmp_path / "summary.csv").columns[:4].tolist() == ["method", "metric", "nmae", "nrmse"]


def test_one_method_on_one_chunk_without_a_baseline(tmp_path):
    run = made_up_run({"mine": 1}, models=["lightgbm"], chunks=1, metrics=["f1"], figures=list(FIGURES))
    write_report(dataclasses.replace(run, timeline=pd.DataFrame()), tmp_path)
    assert "too few chunks for intervals" in (tmp_path / "details.md").read_text("utf-8")
    assert {"leaderboard.png", "timeline.png"} <= figures_in(tmp_path)


@pytest.mark.parametrize("metric", ["f1", "business_value"])
def test_a_baseline_that_always_crashed_is_shown_as_such(tmp_path, metric):
    run = made_up_run({"pape": 1, "mine": 0}, metrics=[metric], figures=["timeline"])
    run.estimates.loc[run.estimates["method"] == "pape", "estimate"] = np.nan
    assert re.search(r"pape † +no answer", write_report(run, tmp_path))
    assert pd.read_csv(tmp_path / "leaderboard.csv")["method"].tolist() == ["mine", "pape"]


def test_figure_2_keeps_the_papers_rule_where_it_can_and_says_when_it_cannot():
    small, large = (
        draw("error_by_change", made_up_run(chunks=chunks, metrics=["f1"])) for chunks in (30, 600)
    )
    assert "too small for the paper's" in small.notes[0]
    assert large.notes[0].endswith("at least 100 chunks.")
    assert min(bar.get_height() for bar in large.figure.axes[1].patches) >= 100


def test_figure_3_draws_the_mean_absolute_error_of_each_size():
    run = designed_run()
    rows = run.estimates.query("method == 'pape' and metric == 'f1'").merge(run.chunks)
    expected = (rows["estimate"] - rows["realized"]).abs().groupby(rows["size"]).mean()
    panel = next(axes for axes in draw("chunk_size", run).figure.axes if axes.get_title() == "F1")
    np.testing.assert_allclose(panel.lines[0].get_xydata(), expected.reset_index())


def test_a_method_looks_the_same_in_every_run_and_unlike_the_others():
    few, many = Findings(made_up_run({"mine": 1, "pape": 1})), Findings(designed_run())
    assert all(look(few, method) == look(many, method) for method in few.methods)
    assert len({str(look(many, method)) for method in many.methods}) == len(many.methods)


def test_many_states_go_down_the_page():
    findings = Findings(made_up_run({"pape": 1, "cbpe": 2}, [f"income_S{n}" for n in range(13)], chunks=1))
    table = next(table for table in breakdown_tables(findings) if table.title.endswith("state"))
    assert table.header == ["State", "pape", "cbpe", "Cases"]
    assert len(table.rows) == 13
