"""A challenger against its champion, on the stored rows that both have scored."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pape.base.notices import Notice, NoticeKind
from pape.comparison.comparison import Comparison
from pape.errors import InputError
from pape.monitoring.compared_rows import compare_clean_rows
from pape.monitoring.history.chunks import read_chunk
from pape.monitoring.history.models import Model, Models
from pape.monitoring.history.store import StoredChunk
from pape.monitoring.output.chunk_names import span_of_periods
from pape.monitoring.output.comparisons import describe_difference
from pape.tables.labels import row_keys

_LATEST_PERIODS = 13  # A quarter's weeks. It keeps a report's cost from growing with the history.
_COMPARISON = NoticeKind(
    "comparison",
    "{challenger!r} against {champion!r}, on {rows:,} rows with {labelled_rows:,} labels ({periods}): {finding}",
    "note",
)


def champion_of(models: Models, challenger: Model) -> Model:
    """The model that it replaced or, until then, the one that was promoted last."""
    since = next((period for period, model in models.promotions if model is challenger), None)
    champion = models.serving(np.iinfo(np.int64).max if since is None else since - 1)
    if champion is challenger:
        raise InputError(
            f"{challenger.name!r} is no challenger. Add one with pape add-model (History.add_model)."
        )
    return champion


def shared_chunks(champion: Model, challenger: Model) -> list[StoredChunk]:
    numbers = {chunk.number for chunk in challenger.store.chunks()}
    return [chunk for chunk in champion.store.chunks() if chunk.number in numbers]


def latest(chunks: list[StoredChunk]) -> list[StoredChunk]:
    periods = sorted({chunk.period for chunk in chunks})[-_LATEST_PERIODS:]
    return [chunk for chunk in chunks if chunk.period in periods]


class StoredComparison:
    """It has the labels that count by now, and are a fair sample. All segments are taken together."""

    def __init__(self, champion: Model, challenger: Model, chunks: list[StoredChunk]) -> None:
        self._champion = champion
        self._challenger = challenger
        self._periods = span_of_periods(list(dict.fromkeys(chunk.name for chunk in chunks)))
        old, new = (
            _rows(model, chunks).set_index(["id", "instant"], drop=False) for model in (champion, challenger)
        )
        self.rows = old[old.index.isin(new.index)].reset_index(drop=True)
        new = new.loc[old.index[old.index.isin(new.index)]]
        reference = champion.reference
        weights = reference.schema.weights(self.rows)
        self.comparison = None
        if len(self.rows) and (weights is None or weights.any()):
            self.comparison = compare_clean_rows(
                [reference.schema, challenger.reference.schema],
                [self.rows, new],
                self.rows["label"].where(self.rows["is_fair"]),
                metrics=reference.metrics,
                confidence=reference.confidence,
                random_state=reference.random_state,
            )

    def required(self) -> Comparison:
        if self.comparison is None:
            raise no_shared_rows(self._champion, self._challenger)
        return self.comparison

    def choose(self, budget: int, among: Collection[str] | None) -> pd.DataFrame:
        """Their `id`, `time` and `instant`. Their labels will count as soon as they come."""
        candidates = self.rows["label"].isna() & (True if among is None else self.rows["id"].isin(among))
        chosen = self.rows.iloc[self.required().choose(budget, among=candidates)][["id", "time", "instant"]]
        self._champion.store.write_audited(row_keys(chosen), to_compare=True)
        return chosen.reset_index(drop=True)

    def notices(self) -> list[Notice]:
        if self.comparison is None:
            return []
        found = self.comparison.estimate()
        facts = {
            "challenger": self._challenger.name,
            "champion": self._champion.name,
            "periods": self._periods,
            "rows": found.rows,
            "labelled_rows": found.labelled_rows,
        }
        return [
            _COMPARISON(
                **facts,
                **vars(one),
                metric=name,
                finding=describe_difference(name, one, bool(found.labelled_rows)),
            )
            for name, one in found.items()
        ]


def no_shared_rows(champion: Model, challenger: Model) -> InputError:
    return InputError(
        f"No stored row has the scores of both {champion.name!r} and {challenger.name!r}. "
        "Give pape update rows with both columns. Rows that it has already may be sent again."
    )


def _rows(model: Model, chunks: list[StoredChunk]) -> pd.DataFrame:
    ready = (read_chunk(model.store, model.reference, chunk, to_compare=True) for chunk in chunks)
    return pd.concat(one.chunk.source.assign(is_fair=one.arrived.fair) for one in ready)
