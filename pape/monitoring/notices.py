"""What monitoring itself points out, beside the methods' own notices."""

from pape.base.notices import NoticeKind

TOO_FEW_ROWS = NoticeKind(
    "too_few_rows", "Too few rows to raise an alert: {rows}, where {needed} are needed."
)
STILL_FILLING = NoticeKind("still_filling", "The period is still filling, so it raises no alert yet.", "note")
NO_ALERT_POSSIBLE = NoticeKind(
    "no_alert_possible",
    "No alert is possible on {metric}: on the reference it is undefined, or within noise of its worst value. "
    "Use larger chunks, or set a limit.",
)
THIN_SEGMENT = NoticeKind(
    "thin_segment", "The reference has too little of this segment, so it is held to the whole reference."
)
SORTED_BY_TIME = NoticeKind(
    "sorted_by_time", "Production's rows were not in time order, so they were sorted by {column!r}.", "note"
)

PARTLY_LABELLED = NoticeKind(
    "partly_labelled",
    "Partly labelled: realized values rest on {labelled:,} of {rows:,} rows, and look worse if hard rows were chosen.",
    "note",
)
REALIZED_UNDEFINED = NoticeKind("realized_undefined", "Realized {metric} is undefined: {reason}.", "note")
UNFAIR_LABELS = NoticeKind(
    "unfair_labels",
    "All {labelled:,} labels so far are alike, as when one outcome is reported first. They give the realized "
    "values, but no estimate, alert or check of the concept uses them.",
)
NEW_CLASSES = NoticeKind(
    "new_classes", "Some labels have no column of scores, so they count as the model's errors: {classes}."
)
NO_LABELS = NoticeKind(
    "no_labels", "No labels ({column!r}) have arrived, so nothing corrects the estimates yet.", "note"
)
LABELS_NOT_IN_ESTIMATES = NoticeKind(
    "labels_not_in_estimates",
    "Production has {labelled:,} labels. The estimates of {method} ignore them; --method tracker uses them.",
    "note",
)
CONCEPT_SHIFT = NoticeKind(
    "concept_shift",
    "The concept has probably shifted: labels keep putting {metric} {side} its label-free estimate.",
)

EMPTY_FEATURE = NoticeKind(
    "empty_feature", "Feature {feature!r} is empty in every row, unlike in the reference."
)
MISSING_PERIODS = NoticeKind("missing_periods", "Periods without any row: {count:,}. The first is {example}.")
REPEATED_IDS = NoticeKind("repeated_ids", "Ids that more than one row has: {count:,}, such as {example!r}.")
UNMATCHED_LABELS = NoticeKind(
    "unmatched_labels", "Labels whose id matches no row, and so are not used: {count:,}, such as {example!r}."
)
DATA_FAULTS = frozenset(
    kind.code for kind in (EMPTY_FEATURE, MISSING_PERIODS, REPEATED_IDS, UNMATCHED_LABELS)
)
