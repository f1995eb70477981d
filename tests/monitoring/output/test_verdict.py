import pickle
import re

import numpy as np
import pytest
from made_up_estimates import estimates, series

from pape.base.notices import NoticeKind
from pape.monitoring.history.alerts import alert_groups
from pape.monitoring.output import terminal
from pape.monitoring.output.phrases import between, number
from pape.monitoring.output.report import Report

OK, LOW, NAN = 0.85, 0.7, np.nan


def report_of(*parts, **facts):
    table = estimates(*parts, **facts)
    return Report(table.summary)


def test_a_drop_that_ended_is_no_trouble_now():
    found = report_of(series([OK, 0.75, LOW, OK, OK]))
    assert found.status == "ok"
    assert re.findall(r"2024-\d+", found.grounds) == ["2024-05", "2024-04"]
    (drop,) = map(found.describe, found.incidents)
    figures = [
        "accuracy was below",
        "from 2024-02 to 2024-03",
        "0.700 in 2024-03",
        "13% below",
        "limit of 0.800",
    ]
    assert [one for one in [*figures, "reference 0.850", "ended by 2024-04"] if one not in drop] == []


def test_trouble_dates_from_the_present_incident_and_names_its_metric_and_segment():
    found = report_of(
        series([LOW, OK, OK, OK], segment="north"),
        series([OK] * 4, "f1", segment="north"),
        series([OK] * 4, segment="south"),
        series([LOW, OK, LOW, LOW], "f1", segment="south"),
    )
    assert (found.status, found.headline, found.grounds) == (
        "alert",
        "In trouble now",
        "Past the limit since 2024-03: f1 in segment 'south'.",
    )
    assert [incident.state for incident in found.incidents] == ["ongoing", "ended", "ended"]
    assert found.segment_table()["status"].tolist() == ["alert since 2024-03", "ok; earlier alerts"]


@pytest.mark.parametrize(
    ("values", "columns", "status", "incidents"),
    [
        ([OK, LOW, OK], {"rows": [900, 900, 5]}, "alert", ["ongoing"]),
        ([OK, LOW, OK], {"filling": [False, False, True]}, "alert", ["ongoing"]),
        ([LOW, OK, LOW], {"status": ["alert", "cannot_tell", "alert"]}, "alert", ["ongoing"]),
        ([LOW, OK, OK, OK], {"rows": [900, 5, 5, 5]}, "cannot_tell", ["unresolved"]),
        ([OK, OK, LOW], {"filling": [False, False, True]}, "ok", []),
        ([OK, OK, OK], {"rows": [900, 900, 5]}, "ok", []),
        ([OK, OK, LOW], {"rows": [900, 900, 60]}, "cannot_tell", []),
        ([OK, OK], {"rows": 60}, "cannot_tell", []),
        ([OK], {"filling": True}, "cannot_tell", []),
        ([OK, OK], {"status": ["ok", "cannot_tell"]}, "cannot_tell", []),
        ([OK, NAN], {}, "cannot_tell", []),
        ([OK, OK], {"limit": NAN}, "cannot_tell", []),
        ([OK, OK], {"realized": [LOW, NAN], "labelled_rows": [1_000, 0]}, "cannot_tell", ["unresolved"]),
        ([OK, OK], {"realized": [LOW, OK], "labelled_rows": 1_000}, "ok", ["ended"]),
    ],
)
def test_what_cannot_be_judged_neither_ends_a_drop_nor_looks_healthy(values, columns, status, incidents):
    found = report_of(series(values, **columns))
    assert (found.status, [incident.state for incident in found.incidents]) == (status, incidents)


def test_a_segment_that_is_gone_is_no_trouble_now():
    found = report_of(series([LOW], segment="old"), series([OK] * 4, segment="new"))
    assert found.status == "ok"
    assert "no recent rows" in found.describe(found.incidents[0])


def test_a_small_week_far_past_its_limit_is_pointed_out_later_too():
    found = report_of(series([OK, 0.4, OK], rows=[900, 60, 900], period="W", segment="a"))
    assert "below its limit: week of 2024-01-08 in segment 'a'. Value: 0.400" in found.suspects()[0]
    assert "past its limit" in found.segment_table()["status"][0]


@pytest.mark.parametrize(
    ("part", "text"),
    [
        (
            series([10, 15], "mae", limit=12, reference=10),
            "above its limit in 2024-02. Value: 15.000 (25% above the limit of 12.000",
        ),
        (
            series([0, 3], "bias", -2, 0, upper_limit=2),
            "above its limit in 2024-02. Value: 3.000 (50% above the limit of 2.000",
        ),
        (
            series([0, -3], "bias", -2, 0, upper_limit=2),
            "below its limit in 2024-02. Value: -3.000 (50% below the limit of -2.000",
        ),
    ],
)
def test_limits_are_in_the_metrics_own_direction(part, text):
    table = estimates(part)
    found = Report(table.summary)
    assert text in found.describe(found.incidents[0])
    drawn = {line.get_ydata()[0] for line in table.plot().axes[0].lines if line.get_label() == "limit"}
    assert drawn == {part.limit[0], *part.upper_limit.dropna()}


def test_trust_counts_the_intervals_that_held():
    realized = [OK, 0.82, 0.82, 0.82, NAN]
    found = report_of(series([OK] * 5, realized=realized, labelled_rows=[1_000] * 4 + [0]))
    record, labels, collapse = found.trust()
    assert "held in 1 of 4 checks (25%). Lately they held too seldom" in record
    assert "the newest in 2024-04" in labels and "no labels" in collapse and "would not show" in collapse
    assert "No labels have arrived" in report_of(series([OK])).trust()[0]


def test_notices_are_told_once_with_their_range_and_notes_are_quieter(capsys):
    unseen, partly = NoticeKind("unseen", "{share:.0%} are unseen."), NoticeKind("partly", "Partly.", "note")
    notices = {0: [partly(), unseen(share=0.12)], 1: [unseen(share=0.4)], 3: [unseen(share=0.09)]}
    table = pickle.loads(pickle.dumps(estimates(series([OK] * 4), notices=notices)))
    assert table.summary.warnings == [
        "2024-01 to 2024-02 and 2024-04: 9% to 40% are unseen.",
        "2024-01: Partly.",
    ]
    terminal.print_verdict(table.summary)
    printed = capsys.readouterr().out
    assert "Note: 2024-01: Partly." in printed and f"Warning: {table.summary.warnings[0]}" in printed


def test_chunks_without_dates_are_named_by_number(capsys):
    table = estimates(series([OK, LOW, LOW, OK]), dated=False)
    terminal.print_estimates(table.summary)
    assert re.search("Past alert: .* in chunks 1-2", capsys.readouterr().out)


def test_numbers_keep_their_digits_in_any_unit():
    assert [number(value) for value in (0.8512, 1.234e-6, 2.5e9, 0, NAN)] == [
        "0.851",
        "1.23e-06",
        "2.5e+09",
        "0.000",
        "",
    ]


def test_a_drop_that_hovers_at_its_limit_is_one_drop():
    hovering, recovered = (report_of(series([OK, LOW, middle, LOW])) for middle in (0.805, OK))
    assert "in 2 of the 3 periods since 2024-02" in hovering.describe(*hovering.incidents)
    assert "since 2024-04" in recovered.grounds


def test_a_drop_that_no_label_has_closed_does_not_hide_a_new_one():
    found = report_of(series([OK, OK, LOW], realized=[LOW, NAN, NAN], labelled_rows=[1_000, 0, 0]))
    assert [incident.state for incident in found.incidents] == ["ongoing", "unresolved"]
    assert len(alert_groups(found.health.incidents)) == 2


def test_drops_of_several_metrics_page_once_if_no_ok_chunk_parts_them():
    def groups(f1):
        return alert_groups(report_of(series([LOW, OK, OK]), series(f1, "f1")).health.incidents)

    assert [len(groups(f1)) for f1 in ([LOW, LOW, OK], [OK, LOW, OK], [OK, OK, LOW])] == [1, 1, 2]


def test_one_metric_s_alert_does_not_make_an_unreliable_estimate_of_another_ok():
    status = ["alert", "alert"]
    parts = series([LOW, OK], status=status), series([OK, LOW], "f1", status=status)
    assert report_of(*parts).series[0].incidents[0].state == "ended"
    assert report_of(*parts, unreliable_chunks={1}).series[0].incidents[0].state == "ongoing"


def test_a_merged_notice_does_not_blame_a_mended_feature_for_the_latest_week():
    moved = NoticeKind("moved", "Mostly in {driver!r}.")
    notices = {chunk: [moved(driver=name)] for chunk, name in enumerate(["income", "age", "income", "util"])}
    assert estimates(series([OK] * 4), notices=notices).summary.warnings == [
        "2024-04: Mostly in 'util'.",
        "2024-01 to 2024-03: Mostly in 'income' or 'age'.",
    ]


def test_an_interval_s_end_is_no_more_precise_than_its_width():
    assert [between(2.23e-308, 0.5), between(2e-6, 3e-6)] == ["0.000 to 0.500", "2e-06 to 3e-06"]


def test_a_drop_that_some_labels_confirm_is_not_called_estimated():
    found = report_of(series([OK, LOW], realized=[NAN, 0.72], labelled_rows=[0, 300]))
    assert found.describe(found.incidents[0]).startswith("Labels confirm that accuracy is below its limit")


def test_labels_confirm_a_drop_only_where_they_reach():
    found = report_of(series([OK, LOW, LOW], realized=[NAN, 0.72, NAN], labelled_rows=[0, 300, 0]))
    text = found.describe(found.incidents[0])
    assert text.startswith("Estimated accuracy") and text.endswith("only for 2024-02.")


def test_a_week_that_is_too_small_is_named():
    found = report_of(series([OK, OK], segment="a"), series([OK, OK], segment="b", rows=[900, 5]))
    assert found.grounds.endswith("in 2024-02. Too few rows to judge: 2024-02 in segment 'b'.")
