"""The nightly job: a build, then a backup whatever the build's outcome."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from medroute_core.errors import MedrouteError, QueryError
from medroute_core.schemas.device import Device
from medroute_index.building.build import build_index
from medroute_index.operations.backup import backup_store
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.workspace import Workspace

log = logging.getLogger(__name__)


def run_nightly(
    data: str | Path,
    model: str | Path | None = None,
    *,
    backups: str | Path | None = None,
    keep_backups: int = 7,
    ray: str | None = None,
    columns: str | Path | None = None,
    encoding: str | None = None,
    home: str | Path | None = None,
    device: Device | None = None,
) -> SnapshotManifest:
    """Run `build_index`, then back up the store to `backups` and delete its oldest backups."""
    if keep_backups < 1:
        raise QueryError("keep_backups must be at least 1")
    workspace = Workspace.from_directory(home)
    directory = Path(backups) if backups else workspace.directory / "backups"
    try:
        manifest = build_index(
            data, model, ray=ray, columns=columns, encoding=encoding, home=home, device=device
        )
    except BaseException:
        try:
            _rotate_backups(workspace, directory, keep_backups)
        except (MedrouteError, OSError) as error:
            log.error("The backup failed too: %s", error)
        raise
    _rotate_backups(workspace, directory, keep_backups)
    return manifest


def _rotate_backups(workspace: Workspace, directory: Path, keep_count: int) -> None:
    # The identity in the name keeps two forums that share `directory` apart.
    prefix = f"store-{workspace.state_cache.refresh_state().identity}-"
    path = directory / f"{prefix}{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json"
    log.info("Wrote %d entries to %s", backup_store(path, home=workspace.directory), path)
    for old_path in sorted(directory.glob(f"{prefix}*Z.json"))[:-keep_count]:
        old_path.unlink()
