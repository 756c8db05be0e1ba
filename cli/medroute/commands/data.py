from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer(
    no_args_is_help=True, help="Download public pairs, or print the list of urgent signs."
)


@app.command("fetch")
def fetch_dataset(
    name: Annotated[Literal["mqp"], typer.Argument(help="mqp: 3,048 English question pairs.")],
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", help="The output directory.", show_default="the dataset's name"),
    ] = None,
    url: Annotated[str | None, typer.Option(help="A mirror of the authors' file.")] = None,
) -> None:
    """Download labelled question pairs from their authors."""
    from medroute.public_pairs import MQP, fetch_pairs

    pairs_path = fetch_pairs(MQP, output_directory or Path(name), url)
    print(f"{MQP.credit}\nWrote {pairs_path}. Pass it to `medroute train` as --pairs.")


@app.command("urgent-signs")
def print_urgent_signs() -> None:
    """Print the default urgent signs, to edit and pass as --urgent-signs."""
    from medroute_core.screening.urgent_signs import DEFAULT_SIGNS_PATH

    print(DEFAULT_SIGNS_PATH.read_text(encoding="utf-8"), end="")
