"""Options that several commands share. Typer reads these aliases at run time."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Data = Annotated[Path, typer.Argument(help="The directory of the forum's tables.")]
Columns = Annotated[
    Path | None,
    typer.Option(help="A TOML file that maps column names.", show_default="DATA/columns.toml"),
]
Encoding = Annotated[
    str | None,
    typer.Option(help="The encoding of the text files, such as gb18030.", show_default="detected"),
]
Model = Annotated[Path, typer.Option(help="The output directory of `medroute train`.")]
OptionalModel = Annotated[
    Path | None,
    typer.Option(
        help="The output directory of `medroute train`.", show_default="the active snapshot's"
    ),
]
Ray = Annotated[str | None, typer.Option(help="Encode on the Ray cluster at this address.")]
Pairs = Annotated[Path | None, typer.Option(help="An additional table of labelled question pairs.")]
Home = Annotated[
    Path | None, typer.Option(help="The directory of the snapshots and the store (MEDROUTE_HOME).")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    typer.Option(help="The inference device (MEDROUTE_DEVICE).", show_default="auto"),
]
UrgentSigns = Annotated[
    Path | None,
    typer.Option(help="A custom list of urgent signs (MEDROUTE_URGENT_SIGNS)."),
]
Host = Annotated[
    str | None,
    typer.Option(help="The address to listen on (MEDROUTE_HOST).", show_default="127.0.0.1"),
]
Port = Annotated[
    int | None,
    typer.Option(help="The port; 0 selects a free one (MEDROUTE_PORT).", show_default="8000"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]
