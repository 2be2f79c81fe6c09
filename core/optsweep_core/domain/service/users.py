"""Who is calling, and what they may change."""

from datetime import datetime

from pydantic import BaseModel

from optsweep_core.domain.errors import Forbidden


class User(BaseModel):
    name: str
    admin: bool

    def require_control(self, owner: str, thing: str) -> None:
        if not self.admin and self.name != owner:
            raise Forbidden(f"This {thing} belongs to {owner!r}", fix="Ask its owner or an admin")


# Whoever uses a server that has no tokens, or the command on its data folder.
LOCAL_USER = User(name="local", admin=True)


class Token(User):
    id: int
    created_at: datetime
    revoked_at: datetime | None
