from pathlib import Path
from typing import Annotated, Literal

import typer

import medroute
from medroute.commands.options import (
    Columns,
    Data,
    Device,
    Encoding,
    Home,
    Json,
    Model,
    Pairs,
    Seed,
)
from medroute.extras import require_extra
from medroute_core.errors import SetupError


def evaluate_model(
    data: Data,
    model: Model,
    split: Annotated[
        Literal["valid", "test"], typer.Option(help="The split to evaluate on.")
    ] = "test",
    against: Annotated[
        str | None,
        typer.Option(
            metavar="active|MODEL",
            help="Compare with the active snapshot's model, or with a model directory. "
            "The exit status is 1 if --model is worse.",
        ),
    ] = None,
    pairs: Pairs = None,
    other_seed_models: Annotated[
        list[Path] | None,
        typer.Option(
            "--other-seed",
            help="A model trained with another seed, to list consistently misclassified pairs.",
        ),
    ] = None,
    paper_table: Annotated[
        bool, typer.Option("--paper-table", help="Also train each row of the paper's Table 2.")
    ] = False,
    head_sweep: Annotated[
        bool, typer.Option("--head-sweep", help="Also train the paper's model with 2 to 8 heads.")
    ] = False,
    encoder: Annotated[
        str | None,
        typer.Option(
            help="The encoder for --paper-table and --head-sweep.",
            show_default="the model's, as pretrained",
        ),
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--html", help="Also write a report with plots.")
    ] = None,
    as_json: Json = False,
    seed: Seed = 0,
    columns: Columns = None,
    encoding: Encoding = None,
    home: Home = None,
    device: Device = None,
) -> None:
    """Evaluate a model on held-out rows, against popularity and TF-IDF baselines."""
    if paper_table or head_sweep:
        require_extra("train")
    if report_path and (report_path.is_dir() or not report_path.parent.is_dir()):
        raise SetupError(f"{report_path}: --html needs a file name in an existing directory")
    evaluation = medroute.evaluate(
        data,
        model,
        split=split,
        against=against,
        pairs=pairs,
        other_seeds=other_seed_models or (),
        paper_table=paper_table,
        head_sweep=head_sweep,
        encoder=encoder,
        seed=seed,
        columns=columns,
        encoding=encoding,
        home=home,
        device=device,
    )
    if as_json:
        print(evaluation.model_dump_json(indent=2))
    else:
        from medroute.evaluation_tables import print_evaluation

        print_evaluation(evaluation)
    if report_path:
        from medroute_training.evaluation.report import render_html_report

        report_path.write_text(render_html_report(evaluation), encoding="utf-8")
    if evaluation.comparison and evaluation.comparison.verdict == "worse":
        raise typer.Exit(1)
