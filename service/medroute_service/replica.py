"""One service instance's background tasks: store sync, snapshot switches, erasure, heartbeats."""

import logging
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime

from medroute_core.errors import CorruptSnapshotError, SnapshotError, StoreError
from medroute_index.query.context import QueryContext
from medroute_index.snapshots.integrity import IntegrityMonitor
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store.erased_records import delete_erased_records
from medroute_index.store.publications import HEARTBEAT_SECONDS, get_running_replicas
from medroute_index.store.tables import ERASURES, REPLICAS, Heartbeat, RecordUpdate, StoreState
from medroute_index.workspace import Workspace
from medroute_service.context_holder import ContextHolder
from medroute_service.expiry import ExpiryStep
from medroute_service.memory import trim_heap
from medroute_service.tasks import BackgroundTasks, TaskStep

log = logging.getLogger(__name__)

_SWITCH_RETRY_SECONDS = 15
_ERASURE_INTERVAL_SECONDS = 15


class Replica:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.state_cache, self._name = workspace, workspace.state_cache, name
        self._repository = workspace.repository
        self.tasks = BackgroundTasks(
            {
                "store": lambda: bool(self.state_cache.refresh_state()),
                "roster": self._sync_roster,
                "snapshot": self._switch_snapshot,
                "erasure": self._make_erasure_step(self._erase_locally),
                "shared erasure": self._make_erasure_step(self._erase_remote_and_prune),
                "heartbeat": self._send_heartbeat,
                "integrity": self._check_integrity,
                "expiry": ExpiryStep(workspace),
            }
        )
        self.draining = False
        self._corrupt_snapshot: weakref.ref[Snapshot] | None = None
        self._integrity_monitor = IntegrityMonitor()
        self._last_switch_attempt: tuple[str | None, float] = None, 0
        """The version and the monotonic time of the attempt."""
        context = self._load_context(self._open_intact_snapshot())
        self._context_holder = ContextHolder(context, self.state_cache)
        trim_heap()

    @property
    def state(self) -> StoreState:
        """The store state of the current context, which can lag behind `state_cache.state`."""
        return self._context_holder.state

    @property
    def snapshot_version(self) -> str:
        return self._context_holder.snapshot_version

    @property
    def is_corrupt(self) -> bool:
        """Whether the served snapshot has been damaged since it was loaded."""
        with self._context_holder.acquire_context() as context:
            return bool(self._corrupt_snapshot) and (
                self._corrupt_snapshot == weakref.ref(context.loaded.snapshot)
            )

    @contextmanager
    def acquire_context(self) -> Iterator[QueryContext]:
        """Count a request in flight on the current snapshot, which stays open for the block.

        A reference to the context that outlives the request keeps replaced models in memory.
        """
        with self._context_holder.acquire_context() as context:
            try:
                yield context
            except CorruptSnapshotError as error:
                if self._corrupt_snapshot != (reference := weakref.ref(context.loaded.snapshot)):
                    log.error("The served snapshot is damaged: %s", error)
                    self._corrupt_snapshot = reference
                raise

    def refresh_context(self) -> None:
        """Make `state_cache.state` visible to every later `acquire_context` call."""
        self._context_holder.refresh_context()

    @contextmanager
    def run_tasks(self) -> Iterator[None]:
        """Run the background tasks. On exit, close the snapshot and delete the heartbeat."""
        try:
            with closing(self._context_holder), self.tasks.run_tasks():
                yield
        finally:
            with suppress(StoreError):
                self.state_cache.update_state(lambda _: [REPLICAS.make_update(self._name, None)])

    def _open_intact_snapshot(self) -> Snapshot:
        active_version = self.workspace.require_active_snapshot()
        try:
            return self._repository.open_snapshot(active_version)
        except SnapshotError as error:
            self.workspace.check_remote_identity()
            fallback_versions = self.state_cache.state.publications.fallback_versions
            if not (snapshot := self._repository.open_newest_intact(fallback_versions)):
                raise
            log.error("Falling back to an earlier snapshot: %s", error)
            return snapshot

    def _load_context(self, snapshot: Snapshot) -> QueryContext:
        """Load and warm up the models of `snapshot`. On failure, close it."""
        try:
            state, settings = self.state_cache.state, self.workspace.settings
            context = QueryContext.from_snapshot(snapshot, state, settings)
            context.warm_up()
        except BaseException:
            snapshot.close()
            raise
        return context

    def _sync_roster(self) -> bool:
        self.refresh_context()
        return True

    def _switch_snapshot(self) -> bool:
        self._context_holder.trim_heap_if_due()
        version = self.state_cache.state.publications.active
        if version is None or (version == self.snapshot_version and not self.is_corrupt):
            self._last_switch_attempt = None, 0
            return True
        attempted_version, attempted_at = self._last_switch_attempt
        if version == attempted_version and time.monotonic() - attempted_at < _SWITCH_RETRY_SECONDS:
            return False
        self._last_switch_attempt = version, time.monotonic()
        context = self._load_context(
            self._open_intact_snapshot()
            if self.is_corrupt
            else self._repository.open_snapshot(version)
        )
        if self.state_cache.state.publications.active != version:  # Rolled back while it loaded.
            self._context_holder.close_snapshot(context.loaded.snapshot)
            self._last_switch_attempt = None, 0
            return True
        self._context_holder.replace_context(context)
        log.info("Switched snapshots", extra={"index_version": context.manifest.version})
        return True

    def _make_erasure_step(self, apply_erasures: Callable[[], None]) -> TaskStep:
        """Run when the erasures change, and periodically for newly built or downloaded files."""
        applied_erasures: object = None
        applied_at = 0.0

        def apply_erasures_if_due() -> bool:
            nonlocal applied_erasures, applied_at
            erasures, now = self.state_cache.state[ERASURES], time.monotonic()
            if erasures is applied_erasures and now - applied_at <= _ERASURE_INTERVAL_SECONDS:
                return False
            applied_erasures, applied_at = erasures, now
            apply_erasures()
            return True

        return apply_erasures_if_due

    def _erase_locally(self) -> None:
        with ExitStack() as remaining_steps:
            # A write can race with an erasure, and a restored store has its old records.
            if not self.tasks.failing["store"]:
                remaining_steps.callback(delete_erased_records, self.state_cache)
            self._repository.apply_local_erasures()

    def _check_integrity(self) -> bool:
        if self.is_corrupt:
            return False
        with self.acquire_context() as context:
            return self._integrity_monitor.check_snapshot(context.loaded.snapshot)

    def _erase_remote_and_prune(self) -> None:
        self._repository.apply_remote_erasures()
        if self._repository.remote_storage and not self.tasks.failing["store"]:
            self._repository.prune_snapshots()  # Without remote storage, each build prunes.

    def _send_heartbeat(self) -> bool:
        now = datetime.now(UTC)
        previous = self.state_cache.state[REPLICAS].get(self._name)
        is_up_to_date = (
            previous is not None
            and previous.version == self.snapshot_version
            and 0 <= (now - previous.at).total_seconds() < HEARTBEAT_SECONDS
        )
        if is_up_to_date or self.tasks.failing["store"]:
            return False
        with self.acquire_context() as context:
            version, device = context.manifest.version, context.loaded.device

        def make_updates(state: StoreState) -> Iterator[RecordUpdate]:
            for expired_name in state[REPLICAS].keys() - get_running_replicas(state).keys():
                yield REPLICAS.make_update(expired_name, None)
            yield REPLICAS.make_update(
                self._name, Heartbeat(version=version, device=device, at=now)
            )

        return bool(self.state_cache.update_state(make_updates))
