"""Files that appear whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `destination` if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f".partial-{uuid.uuid4().hex}{destination.suffix}")
    try:
        yield scratch
        scratch.replace(destination)
    finally:
        scratch.unlink(missing_ok=True)
