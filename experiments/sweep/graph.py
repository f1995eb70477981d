"""Jobs, and what each waits for."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from pape.experiments.backends.watchdog import Watchdog


class Piece(NamedTuple):
    """Some work, by name and by projected cost."""

    stage: str
    dataset: str
    model: str = ""
    method: str = ""
    seconds: float = 0
    chain: float = 0
    """The seconds from its start to the end of the last work that waits for it, if each has one worker."""
    shortest: float = 0
    """The seconds that it takes if it is shared among as many workers as it can be."""
    chunks: int = 0
    """For which it makes weights."""
    device: str = "cpu"
    """Or cuda for any GPU, or one GPU's name."""


@dataclass(frozen=True, eq=False)
class Job:
    work: Callable[..., Any]
    """For a GPU, it is called with that `device`."""
    piece: Piece
    makes: Hashable = None
    needs: Collection[Hashable] = ()
    split: Callable[[int], list["Job"]] | None = None
    """Gives the same work as about so many jobs, or none if that would not end it sooner."""
    watchdog: Watchdog | None = None


@dataclass(frozen=True, eq=False)
class Then:
    """Jobs that can be planned only from what others make."""

    needs: Collection[Hashable]
    plan: Callable[[], Iterable["Job | Then"]]
    foresee: Callable[[], list[Piece]]


class JobGraph:
    """A job is ready once no unfinished job makes what it needs. Each device's queue has the longest chain first."""

    def __init__(self, nodes: Iterable[Job | Then]) -> None:
        self.seconds_left: dict[str, float] = defaultdict(float)
        """By device."""
        self._unfinished: dict[Job | Then, list[Piece]] = {}
        self._waiting_for: dict[Hashable, list[Job | Then]] = {}
        self._queues: dict[str, list[tuple[float, int, Job]]] = defaultdict(list)
        self._added: set[Hashable] = set()
        self._order = count()
        self.add(nodes)

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def pieces(self) -> list[Piece]:
        """All that is unfinished, whether planned or only foreseen."""
        return [piece for pieces in self._unfinished.values() for piece in pieces]

    def devices(self) -> list[str]:
        """Those with a job that is ready."""
        return [device for device, queue in self._queues.items() if queue]

    def add(self, nodes: Iterable[Job | Then]) -> None:
        """Several may ask for the same thing. It is tried once."""
        for node in nodes:
            if isinstance(node, Job) and node.makes is not None:
                if node.makes in self._added:
                    continue
                self._added.add(node.makes)
                self._waiting_for[node.makes] = []
            self.place(node)

    def place(self, node: Job | Then) -> None:
        """Behind the first job that it waits for, or else in its queue. A `Then` that is ready is planned at once."""
        awaited = next((need for need in node.needs if need in self._waiting_for), None)
        if awaited is None and isinstance(node, Then):
            self._count_off(node)
            return self.add(node.plan())
        if node not in self._unfinished:
            self._unfinished[node] = [node.piece] if isinstance(node, Job) else node.foresee()
            for piece in self._unfinished[node]:
                self.seconds_left[piece.device] += piece.seconds
        if awaited is not None:
            self._waiting_for[awaited].append(node)
        elif isinstance(node, Job):
            heapq.heappush(self._queues[node.piece.device], (-node.piece.chain, next(self._order), node))

    def take(self, devices: Iterable[str]) -> Job | None:
        """The ready job with the longest chain, on any of these devices."""
        queues = [self._queues[device] for device in devices if self._queues[device]]
        return heapq.heappop(min(queues, key=lambda queue: queue[0]))[2] if queues else None

    def replace(self, job: Job, parts: list[Job]) -> None:
        """One of the parts makes what the job would have."""
        self._added.discard(job.makes)
        self.finish(job, parts)

    def finish(self, job: Job, successors: Iterable[Job] = ()) -> None:
        """Whether it succeeded or not. Those that wait for it find out from the cache."""
        self._count_off(job)
        waiting = self._waiting_for.pop(job.makes, [])
        self.add(successors)
        for node in waiting:
            self.place(node)

    def _count_off(self, node: Job | Then) -> None:
        for piece in self._unfinished.pop(node, []):
            self.seconds_left[piece.device] -= piece.seconds
