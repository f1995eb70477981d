"""What a run knows beyond its table of estimates. Every output is made from those two."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pape.base.notices import Notice, merged
from pape.metrics.definitions import Metric
from pape.monitoring.concept import ConceptShift
from pape.monitoring.output.places import Places


@dataclass(frozen=True)
class Source:
    """A table that the run read."""

    name: str
    rows: int
    first_time: pd.Timestamp | None = None
    last_time: pd.Timestamp | None = None


@dataclass(frozen=True)
class Topic:
    """The notices that say the same of different chunks."""

    where: str
    by_chunk: dict[int, Notice]

    @property
    def latest(self) -> Notice:
        return self.by_chunk[max(self.by_chunk)]

    def __str__(self) -> str:
        return f"{self.where[0].upper()}{self.where[1:]}: {merged(list(self.by_chunk.values()))}"


@dataclass(frozen=True)
class Summary:
    method: str
    confidence: float
    notes: list[str]
    """Which columns were used, and how."""
    warnings: list[str]
    """The sentences of the `faults` that are warnings, and of the `topics`."""
    concept_shifts: list[ConceptShift]
    shifted_features: dict[str, float]
    """Each feature's share of the shift over all chunks, largest first."""
    topics: list[Topic] = field(default_factory=list)
    faults: list[Notice] = field(default_factory=list)
    """Notices about the data as a whole."""
    higher_is_better: dict[str, bool | None] = field(default_factory=dict)
    reference: Source | None = None
    production: str = "production"
    new_alerts: frozenset[int] | None = None
    """The chunks whose alert an update has just raised. None outside an update."""


def summarize(
    table: pd.DataFrame,
    *,
    metrics: Sequence[Metric],
    notices: Mapping[int, Sequence[Notice]],
    faults: Sequence[Notice] = (),
    new_alerts: Collection[int] | None = None,
    **facts: Any,
) -> Summary:
    """`notices` are by chunk. `facts` are the summary's other fields."""
    topics = group_notices(notices, Places(table))
    return Summary(
        warnings=[*(fault for fault in faults if fault.severity == "warning"), *map(str, topics)],
        topics=topics,
        faults=list(faults),
        higher_is_better={metric.name: metric.higher_is_better for metric in metrics},
        new_alerts=None if new_alerts is None else frozenset(new_alerts),
        **facts,
    )


def group_notices(notices: Mapping[int, Sequence[Notice]], places: Places) -> list[Topic]:
    """Warnings come before notes, and the recent before the old."""
    groups: dict[tuple, dict[int, Notice]] = defaultdict(dict)
    for chunk, found in notices.items():
        for notice in found:
            groups[notice.topic, notice.kind].setdefault(chunk, notice)
    topics = [Topic(places.name(by_chunk), by_chunk) for by_chunk in groups.values()]
    return sorted(
        topics, key=lambda topic: (topic.latest.severity != "warning", -max(map(places.rank, topic.by_chunk)))
    )
