import sys
from pathlib import Path
from typing import Annotated

import typer

import medroute
from medroute.commands.options import Home
from medroute_core.errors import ConfirmationRequiredError

app = typer.Typer(no_args_is_help=True, help="Back up and restore the roster, erasures and keys.")


@app.command("backup")
def backup_store(
    file: Annotated[Path, typer.Argument(help="The file to write.")], home: Home = None
) -> None:
    """Write the store to a file. The service can keep running."""
    print(f"Wrote {medroute.backup_store(file, home=home)} entries to {file}")


@app.command("restore")
def restore_store(
    file: Annotated[Path, typer.Argument(help="The backup file.")],
    confirm: Annotated[
        bool, typer.Option("--yes", help="Revert the roster without asking.")
    ] = False,
    home: Home = None,
) -> None:
    """Restore an empty store from a backup, or revert the roster to the backup."""
    from medroute.terminal import sanitize_text
    from medroute_index.workspace import Workspace

    try:
        entry_count = medroute.restore_store(file, confirm=confirm, home=home)
    except ConfirmationRequiredError as error:
        print(*map(sanitize_text, error.changes), sep="\n", flush=True)
        if not (sys.stdin.isatty() and typer.confirm("Make these changes?")):
            raise
        entry_count = medroute.restore_store(file, confirm=True, home=home)
    print(f"Restored {entry_count} entries from {file}")
    if gap := Workspace.from_directory(home).describe_restore_gap():
        print(f"Builds are refused for now: {gap}")


@app.command("confirm")
def confirm_restore(home: Home = None) -> None:
    """Confirm that the erasures and revocations since a restored backup have been repeated."""
    medroute.confirm_restore(home=home)
    print("Builds are allowed again")
