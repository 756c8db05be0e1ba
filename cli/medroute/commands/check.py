import typer

import medroute
from medroute.commands.options import Columns, Data, Encoding, Json


def check_export(
    data: Data, columns: Columns = None, encoding: Encoding = None, as_json: Json = False
) -> None:
    """Report an export's problems, the features it supports, and the estimated training time."""
    from medroute.check_report import print_check_report

    report = medroute.check(data, columns=columns, encoding=encoding)
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_check_report(report)
    if report.unreadable or report.bad_rows or report.misaligned_answers:
        raise typer.Exit(1)
