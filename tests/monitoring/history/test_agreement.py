"""Whatever the order of arrival, every output gives the same statuses and incidents."""

import json
import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from history_rows import DROP, by_period, copy_of, labels_of, unlabelled, week
from hypothesis import given, settings
from hypothesis import strategies as st

KINDS = {"healthy": {}, "shifted": DROP, "concept": {"concept": 0}, "small": {"count": 70}}
HEADLINES = {"alert": "In trouble now", "cannot_tell": "Cannot tell", "ok": "No sign of trouble now"}


@st.composite
def arrivals(draw):
    """Some weeks, the labels of some of them, and an order in which those come."""
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=3, max_size=6))
    rows = [week(number, **KINDS[kind]) for number, kind in enumerate(kinds)]
    labels = [labels_of(one[:count]) for one in rows if (count := draw(st.sampled_from([0, 60, 350])))]
    deliveries = [{"rows": unlabelled(one)} for one in rows] + [{"labels": one} for one in labels]
    return rows, labels, draw(st.permutations(deliveries))


def drops(summary):
    return [event for event in summary["events"] if event["code"].startswith("drop_")]


def check_outputs_agree(history, update, folder):
    summary = json.loads((folder / "m.summary.json").read_text())
    report = history.report()
    keys = ["period", "metric", "status"]
    revised = history.revisions().drop_duplicates(["period", "metric"], keep="last")
    for table in (revised, update.estimates, pd.read_csv(folder / "m.csv")):
        assert table[keys].to_numpy().tolist() == report[keys].to_numpy().tolist()

    gauge = re.search(r'pape_status\{.*status="(\w+)"\} 1', (folder / "m.prom").read_text())
    assert gauge[1] == summary["status"]
    assert f"<h2>{HEADLINES[summary['status']]}</h2>" in (folder / "m.html").read_text()
    assert update.cannot_tell == ("cannot_tell" in (summary["status"], report["status"].iloc[-1]))
    assert (summary["status"] == "alert") == any(event["code"] == "drop_ongoing" for event in drops(summary))
    in_drops = {chunk for event in drops(summary) for chunk in event["chunks"]}
    assert in_drops == set(report["chunk"][report["status"] == "alert"])
    assert bool(update.new_alerts) == any(event["fields"]["new"] for event in drops(summary))
    return summary


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["empty_history", "empty_tracked"])
def test_every_output_agrees_after_every_arrival(fixture, request):
    empty = request.getfixturevalue(fixture)

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(arrivals())
    def check(drawn):
        rows, labels, deliveries = drawn
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            history = copy_of(empty, folder / "history")
            outputs = [folder / f"m.{suffix}" for suffix in ("summary.json", "prom", "html", "csv")]
            announced = set()
            for delivery in deliveries:
                if (update := history.update(**delivery, output=outputs)).estimates is None:
                    continue
                summary = check_outputs_agree(history, update, folder)
                periods = by_period(history, "period")
                for event in drops(summary):
                    own = {periods[chunk] for chunk in event["chunks"]}
                    assert not (event["fields"]["new"] and own & announced), "A drop was announced twice."
                if summary["status"] == "alert":
                    assert announced or update.new_alerts, "A drop was never announced."
                announced |= {periods[chunk] for event in drops(summary) for chunk in event["chunks"]}

            everything = unlabelled(pd.concat(rows)), pd.concat(labels) if labels else None
            at_once = history._monitor.estimate(everything[0], labels=everything[1], period="week")
            at_once.save(folder / "once.summary.json")
            once = json.loads((folder / "once.summary.json").read_text())
            assert at_once["status"].tolist() == history.report()["status"].tolist()
            assert once["message"] == summary["message"]
            assert [event["message"] for event in drops(once)] == [
                event["message"] for event in drops(summary)
            ]

    check()


@pytest.mark.parametrize("fixture", ["history", "tracked"])
def test_one_unbroken_drop_with_labels_every_other_week_is_announced_once(fixture, request):
    history = request.getfixturevalue(fixture)
    rows = [week(number, concept=0) for number in range(6)]
    updates = [history.update(unlabelled(one) if number % 2 else one) for number, one in enumerate(rows)]
    assert [len(update.new_alerts) for update in updates] == [1, 0, 0, 0, 0, 0]
    assert "ok" not in by_period(history, "status")
