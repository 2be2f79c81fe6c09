import pytest

from tests.support.public_data import shared_data  # noqa: F401 - a fixture
from tests.training.support import Bench


@pytest.fixture(scope="session", autouse=True)
def bench():
    """It also holds the libraries to one thread, which suits tests that run side by side."""
    return Bench()
