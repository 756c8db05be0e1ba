"""Lists, verifies and rolls back the retained snapshots, and adopts them after a restore."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from medroute_core.errors import SnapshotError
from medroute_index.snapshots.removals import find_removals
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.publications import apply_rollback, get_running_replicas
from medroute_index.store.tables import (
    PUBLICATIONS,
    REMOVALS,
    SINGLETON_KEY,
    Publication,
    Publications,
    RecordUpdate,
    Removals,
    StoreState,
)
from medroute_index.workspace import Workspace


class SnapshotSummary(Publication):
    status: Literal["active", "kept", "rolled back"]
    replicas: list[str]
    """The names of the running replicas that serve this snapshot."""


def list_snapshots(*, home: str | Path | None = None) -> list[SnapshotSummary]:
    """Return the retained snapshots, newest first."""
    state = Workspace.from_directory(home).state_cache.state
    publications, heartbeats = state.publications, get_running_replicas(state)

    def summarize_publication(publication: Publication) -> SnapshotSummary:
        version = publication.version
        inactive_status = "rolled back" if version in publications.rolled_back else "kept"
        return SnapshotSummary(
            **publication.model_dump(),
            status="active" if version == publications.active else inactive_status,
            replicas=sorted(
                name for name, heartbeat in heartbeats.items() if heartbeat.version == version
            ),
        )

    return list(map(summarize_publication, publications.kept))


def verify_snapshots(
    version: str | None = None, *, home: str | Path | None = None
) -> dict[str, str | None]:
    """Verify `version`, or every retained snapshot.

    Returns an error message for each version, or None if that snapshot is intact.
    """
    workspace = Workspace.from_directory(home)
    workspace.require_active_snapshot()
    publications = workspace.state_cache.state.publications
    versions = [_require_retained(publications, version)] if version else publications.versions
    return {version: _find_corruption(workspace, version) for version in versions}


def _find_corruption(workspace: Workspace, version: str) -> str | None:
    """Return the error message of the local copy of `version`, or else of the remote copy."""
    erasure_filter = load_erasure_filter(workspace.state_cache.state)
    local_storage = workspace.repository.local_storage
    local_directory = local_storage.directory / version
    try:
        remote_storage = workspace.repository.remote_storage
        if local_directory.exists() or not remote_storage:
            Snapshot(local_directory, erasure_filter).close()
        if remote_storage:
            with local_storage.create_temporary_directory(version) as download_directory:
                remote_storage.download_snapshot(version, download_directory)
                try:
                    Snapshot(download_directory, erasure_filter).close()
                except SnapshotError as error:
                    snapshot_url = f"{remote_storage.url}/{version}"
                    return str(error).replace(str(download_directory), snapshot_url)
    except SnapshotError as error:
        return str(error)
    return None


class Rollback(Publication):
    removed_doctors: int
    removed_consultations: int
    """These two count what the snapshot has, and stays removed because a later export lacks it."""


def rollback(
    version: str | None = None, *, restore_removed: bool = False, home: str | Path | None = None
) -> Rollback:
    """Activate `version`, or by default the newest intact snapshot before the active one.

    Doctors and consultations that a later export removed stay removed, unless `restore_removed`.
    """
    workspace = Workspace.from_directory(home)
    active_version = workspace.require_active_snapshot()
    workspace.require_no_restore_gap()
    repository, publications = workspace.repository, workspace.state_cache.state.publications
    snapshot = (
        repository.open_snapshot(_require_retained(publications, version))
        if version
        else repository.open_newest_intact(publications.fallback_versions)
    )
    if snapshot is None:
        raise SnapshotError("no earlier snapshot is intact; run `medroute index list`")
    target = snapshot.manifest.publication
    removals = workspace.state_cache.state[REMOVALS].get(target.version, Removals())

    def make_updates(state: StoreState) -> list[RecordUpdate]:
        if state.publications != publications:
            raise SnapshotError(
                "the active snapshot changed during the rollback; run `medroute index list`"
            )
        return [
            PUBLICATIONS.make_update(SINGLETON_KEY, apply_rollback(publications, target)),
            REMOVALS.make_update(target.version, removals),
        ]

    with snapshot:
        is_recorded = target.version in workspace.state_cache.state[REMOVALS]
        if restore_removed:
            removals = Removals()
        elif not is_recorded and target.version in publications.fallback_versions:
            # Builds record the removals, except those of release 0.1.0 or on another machine.
            with suppress(SnapshotError), repository.open_snapshot(active_version) as active:
                removals = find_removals(snapshot.directory, active.directory)
        workspace.state_cache.update_state(make_updates)
    return Rollback(
        **target.model_dump(),
        removed_doctors=len(removals.doctor_ids),
        removed_consultations=len(removals.consultation_ids),
    )


def adopt_snapshots(workspace: Workspace) -> None:
    """Reconcile a restored store with the snapshots, which may be newer than its backup."""
    repository = workspace.repository
    versions = {manifest.version for manifest in repository.iter_manifests()}
    with ExitStack() as snapshot_stack:
        intact_snapshots: dict[str, Snapshot] = {}
        for version in sorted(versions, reverse=True):
            with suppress(SnapshotError):
                snapshot = snapshot_stack.enter_context(repository.open_snapshot(version))
                intact_snapshots[version] = snapshot

        state = workspace.state_cache.update_state(
            lambda state: _make_adoption_updates(state, intact_snapshots)
        )
        if remote_storage := repository.remote_storage:
            for version in state.publications.versions:
                if version in intact_snapshots and not remote_storage.is_complete(version):
                    remote_storage.upload_snapshot(intact_snapshots[version].directory)
        workspace.apply_erasures()


def _make_adoption_updates(
    state: StoreState, intact_snapshots: Mapping[str, Snapshot]
) -> list[RecordUpdate]:
    updates = []
    if intact_snapshots and state.publications.active not in intact_snapshots:
        retained = [snapshot.manifest.publication for snapshot in intact_snapshots.values()]
        retained.sort(key=lambda publication: publication.built_at, reverse=True)
        publications = state.publications.model_copy(
            update={"active": retained[0].version, "kept": tuple(retained)}
        )
        updates.append(PUBLICATIONS.make_update(SINGLETON_KEY, publications))
    return updates


def _require_retained(publications: Publications, version: str) -> str:
    if version not in publications.versions:
        raise SnapshotError(f"no snapshot {version} is retained; run `medroute index list`")
    return version
