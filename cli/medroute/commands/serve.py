from typing import Annotated

import typer

import medroute
from medroute.commands.options import Device, Home, Host, Port, UrgentSigns


def start_service(
    host: Host = None,
    port: Port = None,
    device: Device = None,
    home: Home = None,
    urgent_signs: UrgentSigns = None,
    workers: Annotated[
        int | None,
        typer.Option(
            help="The number of worker processes (MEDROUTE_WORKERS).",
            show_default="one per core, up to 16",
        ),
    ] = None,
) -> None:
    """Serve the active snapshot over HTTP."""
    medroute.serve(host, port, home=home, device=device, urgent_signs=urgent_signs, workers=workers)
