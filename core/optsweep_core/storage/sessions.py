"""Signed-in browsers. A session stands for a token, so that no cookie ever holds the token."""

import secrets

from sqlalchemy import bindparam, insert, select

from optsweep_core.domain.service.users import User
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import sessions, tokens
from optsweep_core.storage.tokens import VALID, digest_of

LIFETIME_SECONDS = 30 * 24 * 3600
HOLDER = (
    select(tokens.c.name, tokens.c.admin)
    .join(sessions)
    .where(sessions.c.digest == bindparam("digest"), sessions.c.expires_at > Now(), VALID)
)


def begin(db: Database, token: str) -> str | None:
    """The new session's secret, or None if the token is unknown or revoked."""
    secret = secrets.token_urlsafe(32)
    known = select(tokens.c.id).where(tokens.c.digest == digest_of(token), VALID)
    with db.connect() as connection:
        if (token_id := connection.scalar(known)) is None:
            return None
        connection.execute(sessions.delete().where(sessions.c.expires_at < Now()))
        session = insert(sessions).values(expires_at=Now() + LIFETIME_SECONDS)
        connection.execute(session, {"digest": digest_of(secret), "token_id": token_id})
    return secret


def holder(db: Database, secret: str) -> User | None:
    with db.connect() as connection:
        row = connection.execute(HOLDER, {"digest": digest_of(secret)}).first()
    return User(name=row.name, admin=row.admin) if row else None


def end(db: Database, secret: str) -> None:
    with db.connect() as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest_of(secret)))
