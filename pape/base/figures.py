"""What the library's plots share."""

import io

from matplotlib.figure import Figure

BLUE = "#0072B2"


class NotebookFigure(Figure):
    """Shows itself in a notebook without pyplot and its global state."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
