import json
from typing import TYPE_CHECKING, Annotated

import typer

import medroute
from medroute.commands.options import (
    Columns,
    Data,
    Device,
    Encoding,
    Home,
    Json,
    OptionalModel,
    Ray,
)

if TYPE_CHECKING:
    from medroute_index.snapshots.manifest import SnapshotManifest

app = typer.Typer(no_args_is_help=True, help="Build and manage the snapshots that are served.")


@app.command("build")
def build_index(
    data: Data,
    model: OptionalModel = None,
    splits: Annotated[
        str | None,
        typer.Option(help="Index only these splits, such as train,valid.", show_default="all"),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Accept a shift in size, quality or rates, or what was rolled back."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Run every check, and publish nothing.")
    ] = False,
    ray: Ray = None,
    columns: Columns = None,
    encoding: Encoding = None,
    home: Home = None,
    device: Device = None,
) -> None:
    """Index a forum's export, check the result, and publish it as the active snapshot."""
    split_names = None if splits is None else splits.lower().replace(",", " ").split()
    result = medroute.build_index(
        data,
        model,
        splits=split_names,
        force=force,
        dry_run=dry_run,
        ray=ray,
        columns=columns,
        encoding=encoding,
        home=home,
        device=device,
    )
    outcome = (
        "Every check passed; nothing was published" if dry_run else f"Published {result.version}"
    )
    print(f"{outcome}: {summarize_snapshot(result)}")


def summarize_snapshot(manifest: SnapshotManifest) -> str:
    summary = f"{manifest.doctors} doctors, {manifest.questions} answered questions"
    if manifest.skipped_rows:
        summary += f"; invalid rows skipped: {manifest.skipped_rows}"
    if manifest.hidden_rows:
        summary += f"; deleted, hidden or private rows left out: {manifest.hidden_rows}"
    return summary


@app.command("list")
def list_snapshots(as_json: Json = False, home: Home = None) -> None:
    """List the retained snapshots, and the replicas that serve each."""
    from medroute.terminal import print_rows

    snapshots = medroute.list_snapshots(home=home)
    if as_json:
        print(json.dumps([snapshot.model_dump(mode="json") for snapshot in snapshots]))
        return
    rows = [
        (
            snapshot.version,
            snapshot.status,
            snapshot.model,
            snapshot.doctors,
            snapshot.questions,
            " ".join(snapshot.replicas),
        )
        for snapshot in snapshots
    ]
    headers = "Version", "Status", "Model", "Doctors", "Questions", "Served by"
    print_rows(headers, rows, "No snapshot has been built.")


@app.command("verify")
def verify_snapshots(
    version: Annotated[str | None, typer.Argument(show_default="all retained snapshots")] = None,
    home: Home = None,
) -> None:
    """Verify the checksums of all snapshot data."""
    problems = medroute.verify_snapshots(version, home=home)
    for verified_version, problem in problems.items():
        print(f"{verified_version}: {problem or 'intact'}")
    if any(problems.values()):
        raise typer.Exit(1)


@app.command("rollback")
def roll_back_snapshot(
    version: Annotated[str | None, typer.Argument(show_default="the previous snapshot")] = None,
    restore_removed: Annotated[
        bool,
        typer.Option(
            "--restore-removed",
            help="Also serve the doctors and consultations that a later export removed.",
        ),
    ] = False,
    home: Home = None,
) -> None:
    """Activate another retained snapshot."""
    result = medroute.rollback(version, restore_removed=restore_removed, home=home)
    print(f"{result.version} is now active, with the model {result.model}")
    if result.removed_doctors or result.removed_consultations:
        print(
            f"{result.removed_doctors} doctors and {result.removed_consultations} consultations "
            "that a later export removed stay removed. If that was the mistake, run:\n"
            f"  medroute index rollback {result.version} --restore-removed"
        )
