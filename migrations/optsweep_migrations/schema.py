"""Brings a database to the schema of this release, or refuses one that is not."""

from pathlib import Path

from sqlalchemy import Connection, inspect
lazy from alembic import command
lazy from alembic.config import Config

from optsweep_core.domain.errors import Conflict
from optsweep_core.storage.database import Database

FOLDER = Path(__file__).parent
MIGRATION_LOCK = 0x6F707473


def known_revisions() -> list[str]:
    """Files are named `r0001_what.py`, so that the usual start need not load Alembic."""
    return sorted(file.name[1:5] for file in (FOLDER / "versions").glob("r*.py"))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if found is not None and found not in known_revisions():
        cause = f"The database has schema {found}, which this release does not know"
        raise Conflict(cause, fix="Upgrade optsweep on this machine")
    return found


def is_current(db: Database) -> bool:
    """False if the schema is older than this release. A newer one is refused."""
    with db.connect() as connection:
        return _revision(connection) == known_revisions()[-1]


def require_current(db: Database) -> None:
    if not is_current(db):
        cause = "The database's schema is missing, or older than this release"
        raise Conflict(cause, fix="Start `optsweep serve` of this release on it, which migrates")


def upgrade(db: Database) -> None:
    """All or nothing, and one process at a time."""
    if is_current(db):
        return
    config = Config()
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    with db.transaction() as connection:
        if not db.sqlite:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
