"""For tests that need a program which may not be installed."""

import os

import pytest


def require(present, missing):
    """Skip for lack of something, but never under CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
