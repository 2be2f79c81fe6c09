import io
from contextlib import ExitStack

import pytest

from optsweep_core.datasets.readers import read_table, text
from optsweep_core.domain.errors import UserError
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions


@pytest.fixture
def read():
    """Reads text or bytes as an upload, whose target is `y` unless said otherwise."""

    def read(content, limits=None, **options):
        content = content.encode() if isinstance(content, str) else content
        options = UploadOptions(**{"target": "y", **options})
        return tables.enter_context(
            read_table(io.BytesIO(content), options, Limits(**limits or {}))
        )

    with ExitStack() as tables:
        yield read


@pytest.fixture
def refusal(read):
    """The message with which an upload is refused."""

    def refusal(content, status=422, **options):
        with pytest.raises(UserError) as caught:
            read(content, **options)
        assert caught.value.status == status
        return str(caught.value)

    return refusal


@pytest.fixture(params=[text.PIECE, 40], ids=["whole", "in pieces"])
def any_piece_size(request, monkeypatch):
    """Makes a small file go the way of a large one, too."""
    monkeypatch.setattr(text, "PIECE", request.param)
