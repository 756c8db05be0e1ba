"""Opens, prunes and applies erasures to snapshots, across local and remote storage."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from medroute_core.errors import SnapshotError, StoreError
from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_index.snapshots.archive import Archive
from medroute_index.snapshots.local_storage import LocalStorage, erase_texts
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store.erasures import load_erasure_filter, make_erasure_update
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import ERASURES

if TYPE_CHECKING:
    from medroute_index.snapshots.remote_storage import RemoteStorage

log = logging.getLogger(__name__)


class SnapshotRepository:
    """`get_state_cache` is called lazily: opening the store reads this repository's manifests."""

    def __init__(
        self, directory: Path, remote_url: str | None, get_state_cache: Callable[[], StateCache]
    ) -> None:
        self.local_storage = LocalStorage(directory)
        self._remote_url = remote_url
        self._get_state_cache = get_state_cache

    @cached_property
    def remote_storage(self) -> RemoteStorage | None:
        if self._remote_url is None:
            return None
        from medroute_index.snapshots.remote_storage import RemoteStorage

        return RemoteStorage(self._remote_url, self.local_storage.directory)

    def iter_manifests(self) -> Iterator[SnapshotManifest]:
        """Yield the local manifests, then the remote ones."""
        return chain(
            self.local_storage.iter_manifests(),
            self.remote_storage.iter_manifests() if self.remote_storage else (),
        )

    def open_snapshot(self, version: str) -> Snapshot:
        """Verify and open the local copy of `version`, which the caller closes.

        A missing or corrupt copy is downloaded, if there is a remote storage. An overwritten
        text records an erasure, which is written to the store again if the store has lost it.
        """
        with ExitStack() as on_failure:
            snapshot = on_failure.enter_context(self._open_or_download(version))
            erased_ids = snapshot.archive.erased_ids
            if lost_entries := [
                entry
                for entry in snapshot.overwritten_entries
                if entry.consultation_id not in erased_ids
            ]:
                self._get_state_cache().update_state(
                    lambda state: [
                        make_erasure_update(state, entry.consultation_id, [entry.fingerprint])
                        for entry in lost_entries
                        if entry.consultation_id not in state[ERASURES]
                    ]
                )
            on_failure.pop_all()
        return snapshot

    def iter_archives(self) -> Iterator[Archive]:
        """Yield the unverified archive of each snapshot whose catalogue can be read.

        A snapshot that only the remote storage has is yielded without its texts.
        """
        local_versions = set()
        for manifest in self.local_storage.iter_manifests():
            with suppress(SnapshotError):
                archive = Archive(
                    self.local_storage.directory / manifest.version, manifest.questions
                )
                local_versions.add(manifest.version)
                yield archive
        for version in set(self._get_state_cache().state.publications.versions) - local_versions:
            if self.remote_storage:
                with suppress(SnapshotError), TemporaryDirectory() as directory:
                    self.remote_storage.download_catalogue(version, Path(directory))
                    yield Archive(Path(directory), 0)

    def _open_or_download(self, version: str) -> Snapshot:
        directory = self.local_storage.directory / version
        erasure_filter = self._load_erasure_filter()
        if self.remote_storage is None:
            return Snapshot(directory, erasure_filter)
        with suppress(SnapshotError):
            return Snapshot(directory, erasure_filter)
        with self.local_storage.acquire_download_lock(), ExitStack() as lock_stack:
            # Another process may have downloaded it while this one waited for the lock.
            with suppress(SnapshotError):
                return Snapshot(directory, erasure_filter)
            self.local_storage.delete_if_unused(version)
            with self.local_storage.stage_snapshot(version, lock_stack) as staging_directory:
                self.remote_storage.download_snapshot(version, staging_directory)
                erasure_filter = self._load_erasure_filter()
                erase_texts(staging_directory, erasure_filter)
            return Snapshot(directory, erasure_filter)

    def open_newest_intact(self, versions: Iterable[str]) -> Snapshot | None:
        """Open the first of `versions` (newest first) that passes verification."""
        for version in versions:
            try:
                return self.open_snapshot(version)
            except SnapshotError as error:
                log.error("Skipping snapshot %s: %s", version, error)
        return None

    def prune_snapshots(self) -> None:
        """Delete the local snapshots that are neither retained nor locked by a process."""
        self.local_storage.prune_snapshots(
            lambda: self._get_state_cache().refresh_state().publications.versions
        )

    def apply_local_erasures(self) -> None:
        self.local_storage.apply_erasures(self._load_erasure_filter())

    def apply_remote_erasures(self) -> None:
        """Repeat until a pass writes nothing: a write can undo another replica's erasure."""
        if not ((remote_storage := self.remote_storage) and self._load_erasure_filter().by_id):
            return
        remote_storage.require_any_version(self._get_state_cache().state.publications.versions)
        while remote_storage.apply_erasures(self._load_erasure_filter()):
            with suppress(StoreError):
                self._get_state_cache().refresh_state()

    def _load_erasure_filter(self) -> ErasureFilter:
        return load_erasure_filter(self._get_state_cache().state)
