import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real files and expected values, which the repository does not hold."""
    folder = os.environ.get("PAPE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PAPE_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()
