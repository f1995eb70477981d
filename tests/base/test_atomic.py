import errno
import os

import pytest

from pape.base.atomic import atomic_path, require_writable
from pape.errors import InputError


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    destination = tmp_path / "report.csv"
    destination.write_text("old")
    with pytest.raises(OSError, match=r"No space left.*report\.csv"), atomic_path(destination) as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_outputs_are_checked_without_a_trace(tmp_path):
    (file := tmp_path / "file").touch()
    require_writable(tmp_path / "new" / "report.csv")
    require_writable(tmp_path / "new", folder=True)
    for path, folder in [(file / "report.csv", False), (tmp_path, False), (file, True)]:
        with pytest.raises(InputError, match="Cannot write"):
            require_writable(path, folder)
    assert list(tmp_path.iterdir()) == [file]
