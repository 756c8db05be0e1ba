"""The medroute command. Heavy libraries are imported only by the command that needs them."""

import gc
import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from medroute.commands import (
    ask,
    check,
    data,
    demo,
    erase,
    evaluate,
    feedback,
    index,
    keys,
    nightly,
    report,
    serve,
    store,
    train,
)
from medroute.extras import translate_import_errors
from medroute_core.errors import MedrouteError

_PACKAGES = ("medroute", "medroute_core", "medroute_index", "medroute_service", "medroute_training")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(demo.run_demo)
app.command("check")(check.check_export)
app.command("train")(train.train_model)
app.command("evaluate")(evaluate.evaluate_model)
app.command("serve")(serve.start_service)
app.command("recommend")(ask.recommend_doctors)
app.command("similar")(ask.find_similar_questions)
app.command("nightly")(nightly.run_nightly)
app.command("report")(report.print_report)
app.command("erase")(erase.erase_consultation)
app.add_typer(index.app, name="index")
app.add_typer(feedback.app, name="feedback")
app.add_typer(keys.app, name="keys")
app.add_typer(store.app, name="store")
app.add_typer(data.app, name="data")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"medroute {version('medroute')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Route patients' questions to doctors, and find already answered questions."""


def main() -> None:
    gc.set_threshold(50_000)  # The default triggers repeated collections during imports.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Answers can be in any language.
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.StreamHandler())
        logger.propagate = False
    try:
        with translate_import_errors():
            app(prog_name="medroute")
    except MedrouteError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
