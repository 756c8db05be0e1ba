"""An in-process cache of the store's state, so that no query waits on the store."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched, islice

from medroute_core.errors import StoreError
from medroute_index.store import serialization
from medroute_index.store.interface import HEADER_ENTRY, PAGE_SIZE, ChangeSet, Store
from medroute_index.store.journal import RemovalJournal
from medroute_index.store.tables import RecordUpdate, StoreState

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 5


def make_store_mismatch_error(store: Store, identity: str | None, expected: str) -> StoreError:
    return StoreError(
        f"store {store.name} is {'from another forum' if identity else 'empty'}: expected the "
        f"store with identity {expected}, which has this forum's erasures and keys; configure "
        "that store, or fill an empty one with `medroute store restore BACKUP`"
    )


class StateCache:
    """Thread-safe. After a failure, `state` is unchanged."""

    def __init__(self, store: Store, journal: RemovalJournal | None = None) -> None:
        self.store, self._journal = store, journal
        self.state = StoreState()
        self._entries: dict[str, bytes] = {}
        self._run_id, self._revision = "", 0
        self._lock = threading.Lock()

    def refresh_state(self) -> StoreState:
        with self._hold_lock():
            return self._sync_state()

    def update_state(
        self, make_updates: Callable[[StoreState], Iterable[RecordUpdate]]
    ) -> StoreState:
        """Write `make_updates(state)` for the newest state, and retry on a write conflict."""
        with self._hold_lock():
            while updates := dict(make_updates(self._sync_state())):
                names = (*updates, HEADER_ENTRY)
                expected_entries = {name: self._entries.get(name) for name in names}
                new_entries = {
                    name: serialization.serialize_entry(record, expected_entries[name])
                    for name, record in updates.items()
                }
                header = expected_entries[HEADER_ENTRY] or serialization.Header().to_bytes()
                new_entries[HEADER_ENTRY] = header
                if self.store.compare_and_set(new_entries, expected_entries):
                    # Cache them now, in case the store loses them before the next sync.
                    self._apply_entries(new_entries)
                    break
            return self.state

    def update_in_pages(self, make_updates: Callable[[StoreState], Iterable[RecordUpdate]]) -> int:
        """Repeat `update_state`, a page at a time, until `make_updates` yields nothing.

        Returns the number of updates.
        """
        update_count = 0
        page: list[RecordUpdate] = []

        def make_page(state: StoreState) -> list[RecordUpdate]:
            page[:] = islice(make_updates(state), PAGE_SIZE)
            return page

        while True:
            self.update_state(make_page)
            update_count += len(page)
            if len(page) < PAGE_SIZE:
                return update_count

    @contextmanager
    def _hold_lock(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            detail = f"lock not acquired within timeout={_LOCK_TIMEOUT_SECONDS} s"
            raise StoreError(f"store {self.store.name}: {detail}")
        try:
            yield
        finally:
            self._lock.release()

    def _sync_state(self) -> StoreState:
        changes = self._read_changes(self._revision)
        if not self._entries:
            changes = self._restore_lost_entries(changes)
        elif self._may_have_lost_writes(changes):
            changes = self._restore_lost_entries(self._read_changes(0))
        self._apply_entries(changes.entries)
        self._run_id, self._revision = changes.run_id, changes.revision
        return self.state

    def _read_changes(self, since_revision: int) -> ChangeSet:
        changes = self.store.read_changes(since_revision)
        header = serialization.read_header(changes.entries, f"store {self.store.name}")
        identity = header.identity if header else None
        if self.state.identity not in (None, identity):
            raise make_store_mismatch_error(self.store, identity, str(self.state.identity))
        return changes

    def _may_have_lost_writes(self, changes: ChangeSet) -> bool:
        was_restored = changes.entries[HEADER_ENTRY] != self._entries[HEADER_ENTRY]
        return was_restored or changes.run_id != self._run_id or changes.revision < self._revision

    def _restore_lost_entries(self, stored: ChangeSet) -> ChangeSet:
        """Rewrite the cached and journalled entries that `stored`, the entire store, has lost."""
        header = serialization.read_header(stored.entries, self.store.name)
        journalled = self._journal.read_entries(header.identity) if header and self._journal else {}
        known_entries = self._entries | serialization.select_newer_entries(
            journalled, self._entries
        )
        while lost_entries := serialization.select_newer_entries(known_entries, stored.entries):
            for page in batched(lost_entries.items(), PAGE_SIZE, strict=False):
                expected = {name: stored.entries.get(name) for name in (*dict(page), HEADER_ENTRY)}
                if self.store.compare_and_set(dict(page), expected):
                    log.warning(
                        "Restored %d entries that the store had lost (%s).",
                        len(page),
                        self.store.name,
                    )
            stored = self._read_changes(0)
        return stored

    def _apply_entries(self, entries: Mapping[str, bytes]) -> None:
        changed_entries = {
            name: entry for name, entry in entries.items() if entry != self._entries.get(name)
        }
        if changed_entries:
            identity = serialization.Header.model_validate_json(entries[HEADER_ENTRY]).identity
            try:
                self.state = serialization.apply_entries(self.state, identity, changed_entries)
            except ValueError:
                raise StoreError(f"store {self.store.name}: an entry is corrupt") from None
            self._entries.update(changed_entries)
            if self._journal:
                self._journal.record_removals(identity, changed_entries)
