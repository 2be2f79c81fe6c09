from contextlib import ExitStack
from tempfile import TemporaryFile

import pytest

from optsweep_core.datasets.readers import fields, text
from optsweep_core.datasets.tables import read_table
from optsweep_core.domain.errors import UserError
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def on_disk(opened):
    def on_disk(content):
        file = opened(TemporaryFile())  # noqa: SIM115
        file.write(content.encode() if isinstance(content, str) else content)
        return file

    return on_disk


@pytest.fixture
def read(opened, on_disk):
    """Reads text or bytes as an upload, whose target is `y` unless said otherwise."""

    def read(content, limits=None, **options):
        options = UploadOptions(**{"target": "y", **options})
        return opened(read_table(on_disk(content), options, Limits(**limits or {})))

    return read


@pytest.fixture
def refusal(read):
    """The message with which an upload is refused."""

    def refusal(content, status=422, **options):
        with pytest.raises(UserError) as caught:
            read(content, **options)
        assert caught.value.status == status
        return str(caught.value)

    return refusal


@pytest.fixture(params=["whole", "in pieces", "in wide pieces"])
def any_piece_size(request, monkeypatch):
    """Makes a small file go the way of a long one and of a wide one, too."""
    if request.param != "whole":
        monkeypatch.setattr(text, "PIECE", 40)
    if request.param == "in wide pieces":
        monkeypatch.setattr(fields, "WIDE", 0)
