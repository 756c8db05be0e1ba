from typing import Annotated

import typer

import medroute
from medroute.commands.options import Home


def erase_consultation(
    consultation_id: str,
    every_copy: Annotated[
        bool, typer.Option("--every-copy", help="Also erase every copy of its question.")
    ] = False,
    home: Home = None,
) -> None:
    """Erase a consultation permanently, even if later exports contain it."""
    from medroute.terminal import sanitize_text

    result = medroute.erase(consultation_id, every_copy=every_copy, home=home)
    print(f"Erased {', '.join(map(sanitize_text, result.consultation_ids))}")
    if not result.found:
        print("This id is not in the index, so check it. Later builds will exclude it.")
