import logging
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

import medroute
from medroute.commands.options import Columns, Data, Encoding, Home, Pairs, Seed


def train_model(
    data: Data,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory to write the model to.")
    ],
    preset: Annotated[
        Literal["fast", "accurate", "paper"],
        typer.Option(help="fast suits a CPU and accurate a GPU; paper follows the two papers."),
    ] = "fast",
    encoder: Annotated[
        str | None,
        typer.Option(help="A Hugging Face name or a directory.", show_default="by language"),
    ] = None,
    pairs: Pairs = None,
    qa: Annotated[
        list[Path] | None,
        typer.Option(help="An additional export of answered questions, used with the pairs."),
    ] = None,
    feedback: Annotated[
        Path | None, typer.Option(help="The output directory of `medroute feedback export`.")
    ] = None,
    seed: Seed = 0,
    freeze_encoder: Annotated[
        bool,
        typer.Option("--freeze-encoder", help="Freeze the encoder in the paper's second stage."),
    ] = False,
    verifier: Annotated[
        bool,
        typer.Option(
            help="Without it, only the same text is a duplicate, and the model is smaller."
        ),
    ] = True,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an existing model.")
    ] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    home: Home = None,
) -> None:
    """Train a model on a forum's export, or on a table of pairs alone."""
    is_main_process = os.environ.get("RANK", "0") == "0"
    if not is_main_process:  # In distributed training, only rank 0 writes output.
        os.environ["TQDM_DISABLE"] = "1"
        logging.disable(logging.WARNING)
    manifest = medroute.train(
        data,
        output_directory,
        preset=preset,
        encoder=encoder,
        pairs=pairs,
        qa=qa or (),
        feedback=feedback,
        seed=seed,
        freeze_encoder=freeze_encoder,
        verifier=verifier,
        overwrite=overwrite,
        columns=columns,
        encoding=encoding,
        home=home,
    )
    if not is_main_process:
        return
    print(f"Wrote the model to {output_directory}")
    if manifest.routing:
        print(f"  Routing: MRR {manifest.metrics['routing_mrr']:.3f} on the valid split")
    if manifest.matching:
        languages = " and ".join(map(str.title, manifest.matching.verifiers))
        scope = f"rewordings in {languages}" if languages else "the same text only (no verifier)"
        print(f"  Duplicates: {scope}")
        _print_pair_metrics(manifest.metrics)


def _print_pair_metrics(metrics: dict[str, float]) -> None:
    if "pair_accuracy" in metrics:
        print(f"  Pairs: accuracy {metrics['pair_accuracy']:.1%} on held-out pairs")
    if "likely_recall" in metrics:
        precision, recall = metrics["likely_precision"], metrics["likely_recall"]
        print(f"  Likely: precision {precision:.1%} and recall {recall:.1%} on held-out pairs")
