"""The current query context, with a reference count for each open snapshot."""

import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from medroute_index.query.context import QueryContext
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import StoreState
from medroute_service.memory import trim_heap


class ContextHolder:
    """Owns the snapshot of each context that it is given. Thread-safe.

    A snapshot has one reference while it is current, and one for each request in flight on it.
    It is closed when its count reaches zero.
    """

    def __init__(self, context: QueryContext, state_cache: StateCache) -> None:
        self._context, self._state_cache = context, state_cache
        self._reference_counts = Counter([context.loaded.snapshot])
        # Two locks, so that the event loop never waits for `with_state`, which can encode profiles.
        self._count_lock, self._update_lock = threading.Lock(), threading.Lock()
        self._is_trim_due = False

    @property
    def state(self) -> StoreState:
        return self._context.state

    @property
    def snapshot_version(self) -> str:
        return self._context.manifest.version

    @contextmanager
    def acquire_context(self) -> Iterator[QueryContext]:
        """Yield the current context, whose snapshot stays open until the block exits."""
        with self._count_lock:
            context = self._context
            self._reference_counts[context.loaded.snapshot] += 1
        try:
            yield context
        finally:
            self._release_snapshot(context.loaded.snapshot)

    def refresh_context(self) -> None:
        """Apply the cached store state to the current context."""
        with self._update_lock:
            if self._context.state is not self._state_cache.state:
                self._context = self._context.with_state(self._state_cache.state)

    def replace_context(self, context: QueryContext) -> None:
        """Make `context` current, with the cached store state. On failure, close its snapshot."""
        with self._update_lock:
            try:
                context = context.with_state(self._state_cache.state)
            except BaseException:
                self.close_snapshot(context.loaded.snapshot)
                raise
            with self._count_lock:
                previous_context, self._context = self._context, context
                self._reference_counts[context.loaded.snapshot] += 1
        self._release_snapshot(previous_context.loaded.snapshot)

    def close_snapshot(self, snapshot: Snapshot) -> None:
        """Close `snapshot`, which no request uses, and schedule a heap trim."""
        snapshot.close()
        # The caller's context still references the models, so a trim now would free nothing.
        weakref.finalize(snapshot, self._schedule_trim)

    def trim_heap_if_due(self) -> None:
        if self._is_trim_due:
            self._is_trim_due = False
            trim_heap()

    def close(self) -> None:
        """Close the current snapshot once no request is in flight on it."""
        self._release_snapshot(self._context.loaded.snapshot)

    def _release_snapshot(self, snapshot: Snapshot) -> None:
        with self._count_lock:
            self._reference_counts[snapshot] -= 1
            if self._reference_counts[snapshot] > 0:
                return
            self._reference_counts.pop(snapshot)
        self.close_snapshot(snapshot)

    def _schedule_trim(self) -> None:
        self._is_trim_due = True
