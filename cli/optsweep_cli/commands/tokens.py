"""`optsweep token`. It works on the database itself: whoever can open that is an admin."""

from contextlib import AbstractContextManager
from typing import Annotated

import typer
from typer import Argument, Option

from optsweep.extras import require_extras
from optsweep_cli.commands.options import Json
lazy from optsweep_cli.commands.output import moment_text, remark, show_json, show_table
lazy from optsweep_cli.hosting.configuration import migrated_database, read_settings
lazy from optsweep_core.domain.text.labels import counted
lazy from optsweep_core.storage import tokens
lazy from optsweep_core.storage.database import Database

app = typer.Typer(
    no_args_is_help=True, help="Create, list and revoke tokens, on the server's machine."
)


@app.command()
def create(
    name: Annotated[str, Argument(help="Who will own the sweeps that it submits.")],
    admin: Annotated[bool, Option("--admin", help="It may control everyone's sweeps.")] = False,
) -> None:
    """Print a new bearer token. It is never shown again."""
    with _database() as db:
        first = not tokens.any_made(db)
        print(tokens.create(db, name, admin=admin))
    if first:
        remark("From now on, every call to a server on this database needs a token.")


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with _database() as db:
        found = tokens.list_tokens(db)
    if as_json:
        show_json(found)
    elif not found:
        remark("There are no tokens. `optsweep token create NAME` makes one.")
    else:
        rows = [
            [
                token.id,
                token.name,
                "admin" if token.admin else "user",
                *map(moment_text, (token.created_at, token.revoked_at)),
            ]
            for token in found
        ]
        show_table(["id", "name", "role", "created", "revoked"], rows, numbers=[0])


@app.command()
def revoke(token: Annotated[str, Argument(help="An id, or a name for all of its tokens.")]) -> None:
    """Revoke a token, at once."""
    with _database() as db:
        remark(f"Revoked {counted(tokens.revoke(db, token), 'token')}.")


def _database() -> AbstractContextManager[Database]:
    require_extras("Managing tokens", "core")
    return migrated_database(read_settings())
