"""`History`: the commands `init`, `update`, `choose`, `explain`, `report` and `remove`, in Python."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pape.base.atomic import require_writable
from pape.base.names import fold, quoted, suggestion
from pape.base.notices import Notice
from pape.errors import InputError
from pape.estimators.base import CheckpointedEstimator
from pape.monitoring.arrivals import AS_OF_UNUSED
from pape.monitoring.checks import MISSING_PERIODS, NEW_CLASSES
from pape.monitoring.chunk_result import ChunkResult
from pape.monitoring.estimates import Estimates
from pape.monitoring.explanation import Explanation
from pape.monitoring.history.alerts import pop_unnotified
from pape.monitoring.history.audit import choose_rows, read_among
from pape.monitoring.history.clock import clock_notices, move_clock
from pape.monitoring.history.explaining import explain_chunks
from pape.monitoring.history.new_labels import NewLabels, match_waiting_labels, standing_faults
from pape.monitoring.history.new_rows import NewRows, unused_in_reference
from pape.monitoring.history.periods import find_chunks
from pape.monitoring.history.revision import has_outdated_checkpoints, record_revisions, revise
from pape.monitoring.history.store import DATABASE, MONITOR, REFERENCE, Store, transaction
from pape.monitoring.monitor import Monitor
from pape.monitoring.output.export import write_outputs
from pape.monitoring.reference import FittedReference
from pape.monitoring.summary import Summary
from pape.monitoring.tabulation import tabulate
from pape.tables.addresses import local_path
from pape.tables.label_times import read_as_of, read_duration
from pape.tables.labels import row_keys
from pape.tables.sources import files_of
from pape.tracking.chunks import PERIODS, Chunking

Paths = str | os.PathLike | Sequence[str | os.PathLike]


@dataclass(frozen=True)
class Update:
    """What one update changed, and what it has to announce."""

    rows: int
    labels: int
    """How many were new, or corrected."""
    periods: list[str]
    """Those whose estimates or statuses are new, or revised."""
    new_alerts: list[Notice]
    faults: list[Notice]
    """Each alert and fault is announced by one update only."""
    estimates: Estimates | None = field(default=None, repr=False, compare=False)
    """As from `History.report`. None until there are rows."""
    cannot_tell: bool = False
    """Whether that is the verdict, or the status of any segment in the latest complete period."""


class History:
    """A model's rows, labels and estimates, kept in a folder. `History.init` starts one.

    Parameters
    ----------
    path : str or path
        The folder.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = local_path(path)
        with transaction(self.path) as store:
            if (period := store.setting("period")) not in PERIODS:
                raise InputError(
                    f"{self.path / DATABASE} is damaged (it has no period). Restore it from a copy."
                )
            self._chunking = Chunking(period=period)
            self._digest = store.results().monitor_digest()

    @classmethod
    def init(
        cls,
        path: str | os.PathLike,
        reference: Any,
        *,
        label: str,
        score: str | Sequence[str],
        id: str,
        timestamp: str,
        period: str,
        labels_mature_after: str | timedelta | None = None,
        method: Any = "tracker",
        **settings: Any,
    ) -> Self:
        """`period` is "hour", "day", "week", "month", "quarter" or "year". Other settings are `Monitor`'s.

        With `labels_mature_after`, such as "30d", a label counts only once its row is that old, or if `choose` named
        it. With `label_time`, and `due` if there is one, the tracker uses every label as soon as it comes.
        """
        folder = local_path(path)
        maturity = read_duration(labels_mature_after or timedelta(0))
        if not (id and timestamp and Chunking(period=period).period):
            raise InputError("A history needs --id, --timestamp and --period (id=, timestamp=, period=).")
        require_writable(folder, folder=True)
        if (folder / MONITOR).exists() and not (folder / DATABASE).exists():
            raise InputError(f"A history in {folder} would overwrite its {MONITOR}. Name another folder.")
        settings |= {
            "id": id,
            "timestamp": timestamp,
            "method": method,
            "labels_mature_after": labels_mature_after,
        }
        monitor = Monitor(label, score, **settings).fit(reference)
        fitted = monitor.fitted_reference()
        if fitted.needs.labels and not isinstance(fitted.method.estimator.method, CheckpointedEstimator):
            raise InputError(
                f"A history cannot resume {fitted.method.name}. Use the tracker, or a label-free method."
            )
        unused = unused_in_reference(reference, monitor)
        folder.mkdir(parents=True, exist_ok=True)
        with transaction(folder, create=True) as store:
            store.set(period=fold(period), maturity=maturity, date_format=monitor.date_format)
            store.set(has_label_times=bool(monitor.label_time))
            store.write_rows(REFERENCE, unused)
            monitor.save(folder / MONITOR)
            with (folder / MONITOR).open("rb+") as saved:
                os.fsync(saved.fileno())
            store.results().keep_monitor_digest(_sha256(folder / MONITOR))
        return cls(folder)

    @property
    def notes(self) -> list[str]:
        """How the reference's columns are used, and its faults. Some show only in training, which this starts."""
        return [*self._monitor.notes_, *self._reference.training_notes()]

    def update(
        self,
        rows: Any = None,
        labels: Any = None,
        *,
        labels_mature_after: str | timedelta | None = None,
        date_format: str | None = None,
        as_of: Any = None,
        output: Paths = (),
    ) -> Update:
        """Add scored rows, a table of ids and labels, or both, and estimate whatever they change.

        It happens whole or not at all. `labels_mature_after` and `date_format` replace the history's own.
        `as_of` says that every label known by that time has been given. By default it is the latest label time or,
        without those, the newest row's time.
        `output` is written as by `report`, and also names the new alerts and faults.
        """
        options: dict[str, Any] = {"labels_mature_after": labels_mature_after, "date_format": date_format}
        with self.updating(rows, labels, as_of=as_of, output=output, **options) as update:
            return update

    @contextmanager
    def updating(
        self,
        rows: Any = None,
        labels: Any = None,
        *,
        labels_mature_after: str | timedelta | None = None,
        date_format: str | None = None,
        as_of: Any = None,
        output: Paths = (),
    ) -> Iterator[Update]:
        """As `update`, for a `with` block that passes on the new alerts and faults.

        The rows and labels are kept in any case. If the block fails, the next update announces them again. Until it
        ends, the history is locked, so read `update.estimates` in it, and not the history.
        """
        for path in _listed(output):
            local_path(path)
        with transaction(self.path, write=True) as store:
            if labels_mature_after is not None and store.set(maturity=read_duration(labels_mature_after)):
                if self._monitor.unreported_label is not None:
                    raise InputError(
                        "The maturity says when a label counts as unreported, so it is fixed at init."
                    )
                store.mark_all_stale()
            self._reference.set_maturity(store.setting("maturity") or 0)
            if as_of is not None and not (self._monitor.schema_.roles.of_arrival or self._reference.maturity):
                raise InputError(AS_OF_UNUSED)
            if date_format:
                store.set(date_format=date_format)
            added, newest = self._add(store, rows, labels)
            move_clock(
                store,
                self._reference.arrivals,
                None if as_of is None else read_as_of(as_of, self._monitor.timezone),
            )
            # Kept until its alerts are told, so that a rerun after a kill judges their age as this update would.
            newest = newest or (
                store.setting("untold_rows_until") and pd.Timestamp(store.setting("untold_rows_until"))
            )
            store.set(untold_rows_until=newest and newest.isoformat())
            if self._digest is None:
                store.results().keep_monitor_digest(_sha256(self.path / MONITOR))
            if store.now() is None:
                store.commit_so_far()
                yield Update(*added, [], [], store.pop_unnotified_faults())
                return
            revise(store, self._reference, self._chunking)
            estimates, chunks = self._read(store)
            periods = record_revisions(store, estimates, chunks)
            store.commit_so_far()
            health = estimates.summary.health(estimates)
            new_alerts, announced = pop_unnotified(store.results(), health, chunks, newest)
            faults = store.pop_unnotified_faults()
            store.set(untold_rows_until=None)
            estimates.summary = _with_news(estimates.summary, faults, announced)
            _write(store, estimates, output)
            yield Update(*added, periods, new_alerts, faults, estimates, health.cannot_tell_now)

    def choose(
        self, budget: int | None = None, period: Any = None, *, width: Any = None, among: Any = None
    ) -> pd.DataFrame:
        """The ids of at most `budget` unlabelled rows of `period`, the latest by default, that are worth labelling.

        In place of a budget, `width` asks for as many as would narrow each interval to that; it may be given by
        metric. `among` is a list or a table of the ids that can be labelled. Where an id has several rows, they
        come with their times.
        """
        if (budget is None) == (width is None):
            raise InputError("Give a budget or a width, but not both.")
        if width is None and (not isinstance(budget, Integral) or budget < 1):
            raise InputError(f"The budget must be a whole number of at least 1, not {budget!r}.")
        among = None if among is None else read_among(among, str(self._monitor.id))
        with self._current(write=True) as store:
            chunks = store.chunks()
            chosen = find_chunks(chunks, self._chunking, _listed(period) or [chunks[-1].name])
            rows = choose_rows(store, self._reference, chosen, budget, width, among)
            ids = rows["id"].astype(str)
            needs_times = len(store.recurring_ids(row_keys(rows))) or store.setting("ids_recur")
            if store.results().stale_chunks():
                self._revise(store)
            as_integers = not store.setting("text_ids") and ids.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
        table = pd.DataFrame({self._monitor.id: ids.astype("int64") if as_integers else ids})
        if needs_times:
            is_local = self._monitor.timezone or rows["time"].equals(rows["instant"])
            table[self._monitor.timestamp] = (
                rows["time"] if is_local else rows["instant"].dt.tz_localize("UTC")
            )
        return table

    def explain(
        self,
        period: Any = None,
        *,
        segments: Sequence[str] | None = None,
        metrics: Sequence[str] | None = None,
    ) -> Explanation:
        """Why the metrics differ from the reference in `period`, or a list of them: by default the latest complete one.

        `segments` are any columns of the rows, to split the change by.
        """
        known = {fold(metric.name): metric for metric in self._reference.metrics}
        for name in (names := _listed(metrics) or list(known)):
            if fold(name) not in known:
                raise InputError(f"The history has no metric {name!r}. {suggestion(name, list(known))}")
        with self._current() as store:
            chunks = store.chunks()
            latest = max(chunks, key=lambda chunk: (not chunk.filling, chunk.period))
            chosen = find_chunks(chunks, self._chunking, _listed(period) or [latest.name])
            named = [known[fold(name)] for name in names]
            return explain_chunks(store, self._reference, chosen, named, _listed(segments) or None)

    def report(self, output: Paths = ()) -> Estimates:
        """Every period's present estimates, in the columns of `Monitor.estimate`, also written to any `output`."""
        with self._stored() as store:
            estimates, _ = self._read(store)
            _write(store, estimates, output)
        return estimates

    def remove(self, period: Any) -> int:
        """Take back the rows of `period`, or of a list of them, as when a file had a wrong date. Return their count.

        Their labels wait for the mended rows.
        """
        with self._current(write=True) as store:
            chunks = find_chunks(store.chunks(), self._chunking, _listed(period))
            store.set(
                ids_recur=store.setting("ids_recur") and store.ids_still_recur([one.number for one in chunks])
            )
            for chunk in chunks:
                store.remove_rows(chunk.number)
            match_waiting_labels(store)
            store.set(labels_checksum=store.labels_checksum())
            move_clock(store, self._reference.arrivals, store.setting("given_as_of") and store.as_of())
            if store.now() is None:
                store.drop_empty_chunks()
            else:
                self._revise(store)
        return sum(chunk.size for chunk in chunks)

    def revisions(self) -> pd.DataFrame:
        """Every estimate that was ever made of each period, and when."""
        with self._stored() as store:
            revisions = store.results().revisions()
        return revisions if any(revisions["segment"]) else revisions.drop(columns="segment")

    @cached_property
    def _monitor(self) -> Monitor:
        path = self.path / MONITOR
        with suppress(InputError, FileNotFoundError):
            if (
                self._digest in (None, _sha256(path))
                and (monitor := Monitor.load(path)).id
                and monitor.timestamp
            ):
                return monitor
        raise InputError(
            f"{path} is missing, damaged, or not the monitor that this history began with. Restore it from a copy. "
            "For another model or other settings, start another history."
        )

    @cached_property
    def _reference(self) -> FittedReference:
        return self._monitor.fitted_reference()

    @contextmanager
    def _stored(self, write: bool = False) -> Iterator[Store]:
        with transaction(self.path, write=write) as store:
            if store.now() is None:
                raise InputError(f"{self.path} has no rows yet. Add them with pape update (History.update).")
            self._reference.set_maturity(store.setting("maturity") or 0)
            yield store

    @contextmanager
    def _current(self, write: bool = False) -> Iterator[Store]:
        """For running the method. What another release stored for the tracker is first made again."""
        with self._stored() as store:
            is_outdated = has_outdated_checkpoints(store, self._reference)
        with self._stored(write or (is_outdated and os.access(self.path, os.W_OK))) as store:
            if is_outdated:
                self._revise(store)
            yield store

    def _add(self, store: Store, rows: Any, labels: Any) -> tuple[tuple[int, int], pd.Timestamp | None]:
        """The counts of new rows and labels, and the time of the newest of those rows."""
        store.check_labels()
        new_rows = NewRows(store, self._monitor, self._chunking)
        new_labels = NewLabels(store, self._monitor)
        new_classes = store.setting("new_classes") or []
        found = new_rows.add(sources, new_classes) if (sources := _sources(rows)) else []
        if new_rows.rows:
            match_waiting_labels(store)
        found += new_labels.add(_sources(labels), new_classes)
        if new_labels.labels:
            match_waiting_labels(store)
        if new_classes and store.set(new_classes=new_classes):
            found.append(NEW_CLASSES(classes=quoted(new_classes)))
        store.add_faults(found)
        if new_rows.rows or new_labels.labels:
            store.set(labels_checksum=store.labels_checksum())
        return (new_rows.rows, new_rows.labels + new_labels.labels), new_rows.newest

    def _revise(self, store: Store) -> None:
        revise(store, self._reference, self._chunking)
        record_revisions(store, *self._read(store))

    def _read(self, store: Store) -> tuple[Estimates, dict[int, ChunkResult]]:
        """The table of estimates, and its chunks by their stored numbers."""
        results = store.results().read()
        estimates = tabulate(
            self._reference,
            list(results.values()),
            production=self.path.absolute().name,
            period=self._chunking.period,
            faults=[*standing_faults(store), *clock_notices(store)],
        )
        once = store.results().chunks_ever_alerted()
        withdrawn = {place for place, number in enumerate(results) if number in once}
        withdrawn -= set(estimates["chunk"][estimates["status"] == "alert"])
        estimates.summary = replace(estimates.summary, withdrawn_alerts=frozenset(withdrawn))
        return estimates, results


def _with_news(summary: Summary, faults: list[Notice], announced: set[int]) -> Summary:
    """An update's own faults replace the standing ones of their kind, but for gaps, which the table shows whole."""
    new = [fault for fault in faults if fault.code != MISSING_PERIODS.code]
    standing = [fault for fault in summary.faults if fault.code not in {one.code for one in new}]
    return replace(summary, faults=[*new, *standing], new_alerts=frozenset(announced))


def _write(store: Store, estimates: Estimates, output: Paths) -> None:
    """The page also shows what was estimated of each period when it was first complete."""
    if paths := list(map(local_path, _listed(output))):
        keys = [key for key in ("segment", "period", "metric") if key in estimates]
        revisions = store.results().revisions()
        first = revisions[~revisions["filling"]].drop_duplicates(keys).set_index(keys)
        first = estimates.join(first[["estimate", "lower", "upper"]].add_prefix("first_"), on=keys)
        write_outputs(estimates, paths, estimates.summary, with_revisions=first)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sources(given: Any) -> list[Any]:
    """An empty folder is a quiet day, not a mistake."""
    sources = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [source for source in sources if not _is_empty_folder(source)]


def _is_empty_folder(source: Any) -> bool:
    is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 - a query may be long
    return is_folder and not files_of(source)


def _listed(items: Any) -> list[Any]:
    return [] if items is None else list(items) if pd.api.types.is_list_like(items) else [items]
