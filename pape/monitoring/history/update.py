"""What `History.update` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from pape.base.notices import Notice
from pape.monitoring.estimates import Estimates

RECENT_PERIODS = 60


@dataclass(frozen=True)
class Update:
    """What one update changed, and what it has to tell."""

    rows: int
    labels: int
    """How many were new, or corrected."""
    periods: list[str]
    """Those whose estimates are new, or revised."""
    new_alerts: list[Notice]
    faults: list[Notice]
    """Each alert and fault is told by one update only."""
    _recent: Callable[[], Estimates] | None = field(repr=False, compare=False)

    @cached_property
    def estimates(self) -> Estimates | None:
        """Of the latest 60 periods. None until there are rows."""
        return self._recent() if self._recent else None

    @property
    def cannot_tell(self) -> bool:
        """Whether that is the status of the latest complete period, in any segment that has rows in it."""
        if self.estimates is None or (complete := self.estimates[~self.estimates["filling"]]).empty:
            return False
        latest = complete[complete["period"] == complete["period"][complete["stop"].idxmax()]]
        return bool((latest["status"] == "cannot_tell").any())
