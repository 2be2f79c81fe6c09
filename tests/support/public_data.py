"""Apart from the other fixtures, since the tests of training also run where no server can."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets with known answers."""
    if not (folder := os.environ.get("OPTSWEEP_TEST_DATA")):
        pytest.skip("OPTSWEEP_TEST_DATA does not name a folder of public data sets")
    return Path(folder)
