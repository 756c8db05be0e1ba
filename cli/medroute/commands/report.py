from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import medroute
from medroute.commands.options import Home, Json

_DATE_FORMATS = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]


def print_report(
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=_DATE_FORMATS, metavar="DATE", help="In UTC.", show_default="30 days ago"
        ),
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(formats=_DATE_FORMATS, metavar="DATE", help="Exclusive.", show_default="now"),
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--html", help="Also write a report with plots.")
    ] = None,
    as_json: Json = False,
    home: Home = None,
) -> None:
    """Report the outcomes of the cases, the doctors' load and the questions with no answer."""
    from medroute.triage_report import print_triage_report, render_triage_html
    from medroute_core.system.atomic_write import write_file_atomically

    report = medroute.create_report(since, until, home=home)
    if report_path:
        with write_file_atomically(report_path) as file:  # Mode 0600, as it has patient text.
            file.write(render_triage_html(report).encode())
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_triage_report(report)
