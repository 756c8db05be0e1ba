"""Locates a forum's store and snapshots from the settings."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from medroute_core.errors import BuildRefusedError, SnapshotError
from medroute_index.settings import Settings
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.snapshots.repository import SnapshotRepository
from medroute_index.store.erased_records import delete_erased_records
from medroute_index.store.interface import Store
from medroute_index.store.journal import RemovalJournal
from medroute_index.store.sqlite_store import SqliteStore
from medroute_index.store.state_cache import StateCache, make_store_mismatch_error
from medroute_index.store.tables import RESTORE_GAP, SINGLETON_KEY


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.directory = settings.home
        self.vector_cache_directory = self.directory / "vectors"
        self.mask_cache_path = self.directory / "masks.npz"
        self.journal = RemovalJournal(self.directory / "journal")
        self.repository = SnapshotRepository(
            self.directory / "snapshots", settings.snapshots_url, lambda: self.state_cache
        )

    @property
    def builder_name(self) -> str:
        """Identifies the build lock, which is on `directory`."""
        return f"{socket.gethostname()}:{self.directory}"

    @classmethod
    def from_directory(cls, directory: str | Path | None) -> Self:
        return cls(Settings.from_overrides(home=directory))

    @cached_property
    def store(self) -> Store:
        if self.settings.redis_url is None:
            return SqliteStore(self.directory / "store.sqlite")
        from medroute_index.store.redis_store import RedisStore

        return RedisStore(self.settings.redis_url.get_secret_value())

    @cached_property
    def state_cache(self) -> StateCache:
        """Raises StoreError if the snapshots belong to a store with another identity.

        Such a store would have none of their erasures or API keys.
        """
        state_cache = StateCache(self.store, self.journal)
        self._check_identity(state_cache.refresh_state().identity, self.repository.iter_manifests())
        return state_cache

    def check_remote_identity(self) -> None:
        """Check the store's identity against the remote snapshots.

        `state_cache` checks only the local snapshots if there are any, so that it does not
        depend on the remote storage.
        """
        if remote_storage := self.repository.remote_storage:
            self._check_identity(self.state_cache.state.identity, remote_storage.iter_manifests())

    def require_active_snapshot(self) -> str:
        """Return the version of the active snapshot."""
        if version := self.state_cache.state.publications.active:
            return version
        raise SnapshotError(
            f"no index in {self.store.name} yet; run `medroute index build DATA --model MODEL`"
        )

    def describe_restore_gap(self) -> str | None:
        if not (gap := self.state_cache.state[RESTORE_GAP].get(SINGLETON_KEY)):
            return None
        return (
            f"the store was restored to its state of {gap.at:%F %R} UTC, and this home has no "
            "journal of the later erasures and key revocations. Repeat those, then run "
            "`medroute store confirm`"
        )

    def require_no_restore_gap(self) -> None:
        if description := self.describe_restore_gap():
            raise BuildRefusedError(f"not published: {description}")

    def apply_erasures(self) -> None:
        """Remove the erased texts from the local snapshots, the store and the remote snapshots.

        Each step runs even if an earlier one fails.
        """
        with ExitStack() as remaining_steps:
            remaining_steps.callback(self.repository.apply_remote_erasures)
            remaining_steps.callback(delete_erased_records, self.state_cache)
            self.repository.apply_local_erasures()

    def _check_identity(self, identity: str | None, manifests: Iterator[SnapshotManifest]) -> None:
        if (newest_manifest := next(manifests, None)) and newest_manifest.store != identity:
            raise make_store_mismatch_error(self.store, identity, newest_manifest.store)
