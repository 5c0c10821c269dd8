import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `ssdd/` and `hrsid_sample/`. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("WDC_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not (folder / "ssdd").is_dir():
        pytest.skip("no real data: set WDC_TEST_DATA to a folder that holds ssdd/ and hrsid_sample/")
    return folder
