"""Reads the settings and opens the database, with errors that name the setting at fault."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pydantic import ValidationError

from optsweep_core.domain.errors import Invalid, Unavailable
from optsweep_core.settings import Settings
from optsweep_core.storage.database import OUTAGE, Database
from optsweep_migrations import schema


def read_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(first["msg"], field=f"OPTSWEEP_{str(first['loc'][0]).upper()}") from None


@contextmanager
def migrated_database(settings: Settings) -> Iterator[Database]:
    with closing(Database(settings)) as db:
        try:
            schema.upgrade(db)
        except OUTAGE as error:
            cause = f"The database cannot be opened: {str(error).splitlines()[0]}"
            raise Unavailable(cause, fix="Check OPTSWEEP_DATABASE_URL") from None
        yield db
