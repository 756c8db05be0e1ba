"""Publication of a validated snapshot, and cleanup."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from medroute_core.errors import BuildRefusedError, MedrouteError
from medroute_index.building.indexing import Indexer
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.store.builds import make_outcome_update
from medroute_index.store.cases import iter_case_expiries
from medroute_index.store.publications import add_publication, get_running_replicas
from medroute_index.store.tables import (
    EMBEDDINGS,
    LIVE_VECTORS,
    PUBLICATIONS,
    REMOVALS,
    SINGLETON_KEY,
    EmbeddingKey,
    Publications,
    RecordUpdate,
    StoreState,
    Table,
)
from medroute_index.workspace import Workspace

log = logging.getLogger(__name__)


def publish_snapshot(
    workspace: Workspace,
    manifest: SnapshotManifest,
    expected_publications: Publications,
    make_extra_updates: Callable[[StoreState], Iterable[RecordUpdate]],
) -> None:
    """Activate the snapshot in one store write, unless `expected_publications` is outdated."""

    def make_updates(state: StoreState) -> Iterator[RecordUpdate]:
        if state.publications != expected_publications:
            raise BuildRefusedError(
                "not published: a rollback or another build changed the active snapshot during "
                "this build; build again, which reuses the cached vectors"
            )
        served_versions = {heartbeat.version for heartbeat in get_running_replicas(state).values()}
        publications = add_publication(
            expected_publications, manifest.publication, workspace.settings.keep, served_versions
        )
        yield PUBLICATIONS.make_update(SINGLETON_KEY, publications)
        yield make_outcome_update("published")
        yield from make_extra_updates(state)
        for version in state[REMOVALS].keys() - publications.versions:
            yield REMOVALS.make_update(version, None)

    log.info("Publishing")
    remote_storage = workspace.repository.remote_storage
    if not remote_storage:
        workspace.state_cache.update_state(make_updates)
        return
    remote_storage.upload_snapshot(workspace.repository.local_storage.directory / manifest.version)
    # List before publishing: a build that has uploaded by now is refused once this one publishes.
    remote_versions = remote_storage.list_versions()
    retained_versions = workspace.state_cache.update_state(make_updates).publications.versions
    with _log_cleanup_errors():
        for version in set(remote_versions) - set(retained_versions):
            remote_storage.delete_snapshot(version)


def clean_up_after_build(workspace: Workspace, indexer: Indexer, version: str) -> None:
    with _log_cleanup_errors():
        workspace.repository.prune_snapshots()
    with _log_cleanup_errors():
        workspace.state_cache.update_in_pages(_iter_unused_vector_deletions)
        workspace.state_cache.update_in_pages(partial(iter_case_expiries, workspace.settings))
    with _log_cleanup_errors():
        workspace.apply_erasures()
    with _log_cleanup_errors():
        workspace.store.purge_deleted_data()
    if (publications := workspace.state_cache.state.publications).active == version:
        with _log_cleanup_errors():
            indexer.drop_unused_vectors({publication.model for publication in publications.kept})


def _iter_unused_vector_deletions(state: StoreState) -> Iterator[RecordUpdate]:
    retained_models = {publication.model for publication in state.publications.kept}
    tables: list[Table[Any]] = [EMBEDDINGS, LIVE_VECTORS]
    for table in tables:
        for key in state[table]:
            if EmbeddingKey.from_string(key).model_digest not in retained_models:
                yield table.make_update(key, None)


@contextmanager
def _log_cleanup_errors() -> Iterator[None]:
    """A cleanup error must not make a published build report failure."""
    try:
        yield
    except (MedrouteError, OSError) as error:
        log.warning("Cleanup after the build failed: %s", error)
