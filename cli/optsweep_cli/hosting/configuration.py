"""Reads the settings and opens the database, with errors that name the setting at fault."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pydantic import ValidationError

from optsweep_core.domain.errors import Invalid, Unavailable
from optsweep_core.settings import Settings
from optsweep_core.storage import upkeep
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details, explained, lasting_cause
from optsweep_migrations import schema


def read_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(first["msg"], field=f"OPTSWEEP_{str(first['loc'][0]).upper()}") from None


@contextmanager
def migrated_database(settings: Settings, *, for_runs: bool = False) -> Iterator[Database]:
    """On a full disk it still opens, since deleting is the way out."""
    with closing(Database(settings)) as db:
        try:
            db.tend_disk()
            schema.upgrade(db)
            if for_runs:
                upkeep.require_writable(db)
                upkeep.allow_shrinking(db)
            yield db
        except OUTAGE as error:
            if not lasting_cause(error):
                raise Unavailable(details(error), fix="Check OPTSWEEP_DATABASE_URL") from None
            refusal = explained(error)
            refusal.field = str(db.file.path) if db.file else None
            raise refusal from None
