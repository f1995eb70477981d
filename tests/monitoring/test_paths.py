from pathlib import Path

import pytest
from history_rows import SETTINGS, start, week, weeks

from pape import History, InputError, Monitor

URL = "postgresql://me:s3cret@db/x"


@pytest.mark.parametrize("kind", [str, Path])
def test_an_address_in_place_of_a_path_shows_no_password_and_makes_no_folder(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monitor = Monitor(**SETTINGS, method="cbpe").fit(weeks(range(2)))
    history = start(tmp_path / "h")
    calls = [
        *[Monitor.load, monitor.save, History, start, monitor.estimate(week(3)).save],
        lambda path: history.update(week(0), output=path),
    ]
    for call in calls:
        with pytest.raises(InputError, match="not a database's address") as caught:
            call(kind(f"{URL}.csv"))
        assert "s3cret" not in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["h"]
