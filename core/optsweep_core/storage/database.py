"""Connections to SQLite or PostgreSQL, which behave alike from here on.

Connections autocommit, so a lone statement is one round trip and holds no lock once it
returns. Anything more begins its transaction explicitly.
"""

import errno
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Double, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from optsweep_core.domain.errors import Invalid
from optsweep_core.settings import Settings
from optsweep_core.storage import faults
from optsweep_core.storage.direct import Direct
from optsweep_core.storage.sqlite_file import SqliteFile, has_checkpoint_race

# As many connections as the API has threads.
POOL = {"pool_size": 5, "max_overflow": 35}
BUSY_SECONDS, FAULT_SECONDS = 30, 5
SQLITE_SETUP = (
    "PRAGMA journal_mode=WAL",
    "PRAGMA synchronous=FULL",
    "PRAGMA foreign_keys=ON",
    # Or the log would keep its largest size, and a delete would write as much as it frees.
    "PRAGMA journal_size_limit=4500000",
    "PRAGMA secure_delete=FAST",
)


class Now(FunctionElement[float]):
    """The database's clock in seconds since 1970. Leases trust no worker's own."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class Database:
    def __init__(self, settings: Settings, *, pre_ping: bool = True) -> None:
        """Without `pre_ping`, the caller retries after a restart of the database."""
        try:
            url = make_url(settings.database_url or "sqlite://")
        except exc.ArgumentError, ValueError:
            url = make_url("unknown://")
        if not settings.database_url:  # As text in a URL, a folder's % or ? would be misread.
            url = url.set(database=str(settings.data_dir.expanduser() / "optsweep.db"))
        self.file: SqliteFile | None = None
        self._fault: BaseException | None = None
        self._fault_until = 0.0
        self.needs_checkpoints = False
        """Whether `upkeep.checkpoint` must be called now and then."""
        self.sqlite = url.get_backend_name() == "sqlite"
        arguments: dict[str, Any]
        if self.sqlite and url.database and url.database != ":memory:":
            self.file = SqliteFile(url.database)
            self.file.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            arguments = {"timeout": BUSY_SECONDS}
            self.needs_checkpoints = has_checkpoint_race(sqlite3.sqlite_version_info)
            setup = [*SQLITE_SETUP, *["PRAGMA wal_autocheckpoint=0"] * self.needs_checkpoints]
        elif url.get_backend_name() in ("postgres", "postgresql"):
            if "@" in (url.host or ""):  # The rest of the password would be logged as a host.
                fix = "Write it as %40, or give the password as PGPASSWORD"
                raise Invalid("its password holds an @", field="OPTSWEEP_DATABASE_URL", fix=fix)
            url = url.set(drivername="postgresql+psycopg")
            arguments = {"connect_timeout": 5, "keepalives_idle": 15, "tcp_user_timeout": 30_000}
            setup = [
                # A frozen client must not hold its row locks for ever.
                f"SET idle_in_transaction_session_timeout = {int(settings.lease_seconds * 1000)}",
                # Every query has its index, and statistics lag far behind a queue's contents.
                "SET enable_seqscan = off",
                "SET enable_bitmapscan = off",
                "SET jit = off",
            ]
        else:
            fix = "Use sqlite:///path/to/file.db or postgresql://user:password@host/database"
            raise Invalid("not a usable database", field="OPTSWEEP_DATABASE_URL", fix=fix)

        def engine(setup: list[str], **options: Any) -> Engine:
            made = create_engine(
                url, connect_args=arguments, isolation_level="AUTOCOMMIT", **POOL, **options
            )

            @event.listens_for(made, "connect")
            def prepare(connection: Any, _: Any) -> None:
                if self.file and not self.file.path.stat().st_size:
                    connection.execute("PRAGMA auto_vacuum=INCREMENTAL")  # Later is too late.
                for statement in setup:
                    connection.execute(statement)

            event.listen(made, "handle_error", self._on_error)
            return made

        pre_ping = pre_ping and not self.sqlite
        self.engine = engine(setup, pool_pre_ping=pre_ping, hide_parameters=True)
        impatient = [*setup, "PRAGMA busy_timeout=0"]
        self.direct = Direct(
            engine(impatient, paramstyle="named") if self.sqlite else self.engine, BUSY_SECONDS
        )

    def connect(self) -> Connection:
        """For statements that each stand alone."""
        return self.engine.connect()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            # A plain BEGIN that goes on to write ignores SQLite's busy timeout.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.sqlite else "BEGIN")
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reads that must agree with each other. It blocks no writer."""
        with self.engine.begin() as connection:
            if self.sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    def insert_rows(
        self, connection: Connection, table: Table, names: Sequence[str], rows: list[Any]
    ) -> None:
        """Insert tuples by the driver's bulk path, several times as fast as `insert()`."""
        target = f"{table.name} ({', '.join(names)})"
        if self.sqlite:
            marks = ", ".join("?" * len(names))
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", rows)
            return
        driver_error = connection.dialect.loaded_dbapi.OperationalError
        try:
            cursor = connection.connection.cursor()
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        except driver_error as error:
            connection.invalidate()
            raise exc.OperationalError("COPY", None, error) from error

    def require_room(self, size: int) -> None:
        """For a write of about so many bytes, which go to the log and then to the file."""
        if self.file and self.file.spare_bytes() < 2 * size:
            raise faults.as_outage(errno.ENOSPC)

    def tend_disk(self) -> None:
        """On a full disk, this makes the room that a cancel or a delete needs."""
        if self.file:
            self.file.tend_reserve()

    @property
    def fault(self) -> BaseException | None:
        """Damage that this process has met, or a write that has lately failed."""
        return self._fault if time.monotonic() < self._fault_until else None

    def note_damage(self) -> None:
        damage = sqlite3.DatabaseError("a check of its pages failed")
        damage.sqlite_errorname = "SQLITE_CORRUPT"
        self._note(damage)

    def _note(self, error: BaseException) -> None:
        is_damage = faults.lasting_cause(error) == faults.DAMAGED
        if (
            until := math.inf if is_damage else time.monotonic() + FAULT_SECONDS
        ) > self._fault_until:
            self._fault, self._fault_until = error, until

    def _on_error(self, context: ExceptionContext) -> None:
        """A driver's error that has a known cause becomes an outage, whatever its own class."""
        if faults.lasting_cause(error := context.original_exception):
            self._note(error)
            raise exc.OperationalError(None, None, error)

    def close(self) -> None:
        self.engine.dispose()
        self.direct.engine.dispose()
