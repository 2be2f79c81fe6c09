"""Sends the statements that every run needs straight to the driver.

For a run of a millisecond, SQLAlchemy's work around each statement and SQLite's sleep on a
busy lock cost more than the run. Statements are still written in SQLAlchemy, and compiled once.
Values pass unconverted: JSON as text, and on SQLite, truth values as numbers.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ClauseElement, Engine, exc

from optsweep_core.storage.faults import lasting_cause

FIRST_PAUSE = 0.00005
LONGEST_PAUSE = 0.05


class Direct:
    def __init__(self, engine: Engine, busy_seconds: float) -> None:
        """`engine` autocommits, takes parameters by name, and never waits for SQLite's lock."""
        self.engine, self._busy_seconds = engine, busy_seconds
        self._sqlite = engine.dialect.name == "sqlite"
        self._compiled: dict[ClauseElement, tuple[str, dict[str, Any]]] = {}

    @contextmanager
    def cursor(self, *, durable: bool = True) -> Iterator[Any]:
        """Without `durable`, SQLite's next durable write carries this one to the disk."""
        driver, connection = self.engine.dialect.loaded_dbapi, None
        try:
            connection = self.engine.raw_connection()
            cursor = connection.cursor()
            if self._sqlite:
                self._send(cursor.execute, f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            yield cursor
        except driver.Error as error:
            passing = driver.OperationalError, driver.InterfaceError, driver.InternalError
            if not (isinstance(error, passing) or lasting_cause(error)):
                raise
            if connection:
                connection.invalidate()
            raise exc.OperationalError(None, None, error) from error
        finally:
            if connection:
                connection.close()  # Back to the pool, which rolls back what is unfinished.

    @contextmanager
    def transaction(self) -> Iterator[Any]:
        with self.cursor() as cursor:
            self._send(cursor.execute, "BEGIN IMMEDIATE" if self._sqlite else "BEGIN")
            yield cursor
            cursor.execute("COMMIT")

    def execute_many(
        self, cursor: Any, statement: ClauseElement, rows: Sequence[Mapping[str, Any]]
    ) -> None:
        """Within a transaction, which already holds SQLite's lock."""
        sql, constants = self._compile(statement, rows[0])
        rows = [constants | row for row in rows] if constants else rows
        if not rows[1:]:
            cursor.execute(sql, rows[0])
        elif self._sqlite:
            cursor.executemany(sql, rows)
        else:
            # psycopg's own would use a pipeline, in and after which PostgreSQL times out no frozen
            # client. One message of plain statements leaves that timer running until it is whole.
            plain = self.engine.dialect.loaded_dbapi.ClientCursor(cursor.connection)
            plain.execute(";".join(plain.mogrify(sql, row) for row in rows))

    def execute(self, cursor: Any, statement: ClauseElement, values: Mapping[str, Any]) -> Any:
        sql, constants = self._compile(statement, values)
        return self._send(cursor.execute, sql, {**constants, **values})

    def run_script(self, cursor: Any, sql: str) -> None:
        """For a statement of SQLite's that `execute` would stop after its first step."""
        self._send(cursor.executescript, sql)

    def _compile(self, statement: ClauseElement, values: Mapping[str, Any]) -> tuple[str, Any]:
        """A statement must be a constant, and be given the same names every time."""
        if statement not in self._compiled:
            compiled = statement.compile(self.engine, column_keys=list(values))
            constants = {k: v for k, v in compiled.params.items() if k not in values}
            self._compiled[statement] = str(compiled), constants
        return self._compiled[statement]

    def _send(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        pause, deadline = FIRST_PAUSE, time.monotonic() + self._busy_seconds
        while True:
            try:
                return execute(*arguments)
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    raise
            time.sleep(pause)
            pause = min(1.25 * pause, LONGEST_PAUSE)
