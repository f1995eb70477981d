"""What a team with late labels does."""

from pape.baselines.labels_alone import LabelsAlone
from pape.tracking.label_user import Added


class LatestLabelled(LabelsAlone):
    """The metric on the latest chunk that has labels or, before there is one, on the reference."""

    def _source(self, chunk: int) -> Added:
        earlier = map(self._added, range(chunk, -1, -1))
        return next((added for added in earlier if added.known.any()), self._added(chunk))
