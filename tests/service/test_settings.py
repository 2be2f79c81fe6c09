"""Settings as an admin meets them."""

from pathlib import Path

import pytest

from optsweep_core.domain.errors import Invalid
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_worker.brokered.broker import create_celery

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def test_the_operations_page_gives_every_setting_with_its_default():
    text = PAGE.read_text(encoding="utf-8")
    for name, field in Settings.model_fields.items():
        default = field.default if isinstance(field.default, int) else ""
        assert f"| `OPTSWEEP_{name.upper()}` | {default}" in text


@pytest.mark.parametrize(
    ("opener", "setting"),
    [
        (Database, {"database_url": "postgresql://lab:hush@hush@127.0.0.1/lab"}),
        (create_celery, {"broker_url": "redis://:hush/hush@127.0.0.1/0"}),
        (create_celery, {"broker_url": "redis://:hush#hush@127.0.0.1/0"}),
    ],
)
def test_a_password_that_would_break_its_url_is_refused_and_not_shown(opener, setting):
    with pytest.raises(Invalid, match="its password holds") as refusal:
        opener(Settings(**setting))
    assert "hush" not in str(refusal.value)
