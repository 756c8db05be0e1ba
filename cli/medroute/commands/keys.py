import json
import sys
from typing import Annotated, Literal

import typer

import medroute
from medroute.commands.options import Home, Json

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")


@app.command("create")
def create_key(
    role: Annotated[
        Literal["monitor", "backend", "staff", "admin"],
        typer.Option(
            help="monitor reads metrics; backend also queries and updates the roster; "
            "staff also reads archived text; admin also erases."
        ),
    ],
    name: Annotated[str, typer.Option(help="A label for the key's user or client.")] = "",
    home: Home = None,
) -> None:
    """Print a new key. From then on, the service requires a key from every caller."""
    from medroute_index.workspace import Workspace

    print(medroute.create_key(role, name, home=home), flush=True)
    store_name = Workspace.from_directory(home).store.name
    print(f"Added to {store_name}. Save the key now: it can't be shown again.", file=sys.stderr)


@app.command("list")
def list_keys(as_json: Json = False, home: Home = None) -> None:
    """List the keys, without their secrets."""
    from medroute.terminal import print_rows

    keys = medroute.list_keys(home=home)
    if as_json:
        print(json.dumps([key.model_dump(mode="json", exclude={"sha256"}) for key in keys]))
        return
    rows = [
        (
            key.id,
            key.role,
            key.name,
            key.created_at.date(),
            key.revoked_at.date() if key.revoked_at else "",
        )
        for key in keys
    ]
    print_rows(("Id", "Role", "Name", "Created", "Revoked"), rows, "No key has been created.")


@app.command("revoke")
def revoke_key(
    key: Annotated[str, typer.Argument(help="The key's id, or the key itself.")], home: Home = None
) -> None:
    """Revoke a key."""
    revoked = medroute.revoke_key(key, home=home)
    print(f"Revoked the {revoked.role} key {revoked.id}")
