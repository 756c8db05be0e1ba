from pathlib import Path
from typing import Annotated

import typer

import medroute
from medroute.commands.index import summarize_snapshot
from medroute.commands.options import Columns, Data, Device, Encoding, Home, OptionalModel, Ray


def run_nightly(
    data: Data,
    model: OptionalModel = None,
    backups: Annotated[
        Path | None,
        typer.Option(help="The directory of the store's backups.", show_default="HOME/backups"),
    ] = None,
    keep_backups: Annotated[int, typer.Option(min=1, help="The number of backups to keep.")] = 7,
    ray: Ray = None,
    columns: Columns = None,
    encoding: Encoding = None,
    home: Home = None,
    device: Device = None,
) -> None:
    """Build the index, then back up the store even if the build fails."""
    manifest = medroute.run_nightly(
        data,
        model,
        backups=backups,
        keep_backups=keep_backups,
        ray=ray,
        columns=columns,
        encoding=encoding,
        home=home,
        device=device,
    )
    print(f"Published {manifest.version}: {summarize_snapshot(manifest)}")
