"""Bearer tokens. Only digests are stored; 256 random bits need no slow hash."""

import hashlib
import secrets

from sqlalchemy import Text, bindparam, cast, insert, select, update

from optsweep_core.domain.errors import NotFound, shown
from optsweep_core.domain.service.users import Token, User
from optsweep_core.domain.values import Rule
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import tokens

NAME = Rule(type="text")
VALID = tokens.c.revoked_at.is_(None)
HOLDER = select(tokens.c.name, tokens.c.admin).where(tokens.c.digest == bindparam("digest"), VALID)
ANY = select(tokens.c.id).limit(1)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(db: Database, name: str, *, admin: bool = False) -> str:
    secret = f"osw_{secrets.token_urlsafe(32)}"
    values = {"name": NAME.parse(name, "name"), "admin": admin, "digest": digest_of(secret)}
    with db.connect() as connection:
        connection.execute(insert(tokens).values(created_at=Now(), **values))
    return secret


def holder(db: Database, secret: str) -> User | None:
    with db.connect() as connection:
        row = connection.execute(HOLDER, {"digest": digest_of(secret)}).first()
    return User(name=row.name, admin=row.admin) if row else None


def any_made(db: Database) -> bool:
    """Revoked ones count, so that revoking the last token never opens the server."""
    with db.connect() as connection:
        return connection.scalar(ANY) is not None


def list_tokens(db: Database) -> list[Token]:
    with db.connect() as connection:
        rows = connection.execute(select(tokens).order_by(tokens.c.id)).mappings()
        return [Token.model_validate(dict(row)) for row in rows]


def revoke(db: Database, reference: str) -> int:
    """Revoke the token with this id, or else all of this name. Returns how many."""
    with db.connect() as connection:
        for column in (cast(tokens.c.id, Text), tokens.c.name):
            matching = update(tokens).where(column == reference, VALID)
            if count := connection.execute(matching.values(revoked_at=Now())).rowcount:
                return count
    raise NotFound(f"No valid token has the id or name {shown(reference)}", fix="List the tokens")
