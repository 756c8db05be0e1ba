from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import medroute
from medroute.commands.options import Home

app = typer.Typer(no_args_is_help=True, help="Export and erase staff feedback.")


@app.command("export")
def export_feedback(
    out: Annotated[Path, typer.Argument(help="The output directory.")] = Path("feedback"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier export.")
    ] = False,
    home: Home = None,
) -> None:
    """Write the feedback as tables, for `medroute train --feedback`."""
    summary = medroute.export_feedback(out, overwrite=overwrite, home=home)
    print(f"Wrote {summary.pairs} pairs and {summary.choices} chosen doctors to {out}")


@app.command("erase")
def erase_feedback(
    feedback_id: Annotated[str | None, typer.Argument(help="The id of one record.")] = None,
    before: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="Erase the text of all records before this date (UTC)."
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Erase feedback by its id, or by its age."""
    record_count = medroute.erase_feedback(feedback_id, before=before, home=home)
    print(f"Erased {record_count} of the records")
