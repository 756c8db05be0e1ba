"""Serializes builds, and records each one's progress and outcome in the store."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from medroute_core.errors import BuildRefusedError, MedrouteError, StoreError
from medroute_core.system.locks import DirectoryLock
from medroute_index.store.builds import LEASE_RENEWAL_SECONDS, make_outcome_update
from medroute_index.store.tables import BUILD_LEASE, SINGLETON_KEY, BuildLease, RecordUpdate
from medroute_index.workspace import Workspace

log = logging.getLogger(__name__)


@contextmanager
def hold_build_lock(workspace: Workspace) -> Iterator[None]:
    """Serialize builds on one machine. Across machines, the later concurrent build is refused."""
    workspace.directory.mkdir(parents=True, exist_ok=True)
    if not (lock := DirectoryLock.try_acquire_exclusive(workspace.directory)):
        log.info("Waiting for another build to finish")
        lock = DirectoryLock.acquire_exclusive(workspace.directory)
    with lock:
        workspace.check_remote_identity()
        workspace.repository.prune_snapshots()  # A killed build's files may be filling the disk.
        yield


@contextmanager
def record_build_outcome(workspace: Workspace) -> Iterator[None]:
    """Record the start, and any failure. Publication records success in its own store write."""
    state_cache, stop_event = workspace.state_cache, threading.Event()

    def make_lease_update() -> RecordUpdate:
        lease = BuildLease(builder=workspace.builder_name, renewed_at=datetime.now(UTC))
        return BUILD_LEASE.make_update(SINGLETON_KEY, lease)

    def renew_lease() -> None:
        while not stop_event.wait(LEASE_RENEWAL_SECONDS):
            with suppress(StoreError):
                state_cache.update_state(lambda _: [make_lease_update()])

    state_cache.update_state(lambda _: [make_outcome_update("running"), make_lease_update()])
    threading.Thread(target=renew_lease, daemon=True).start()
    try:
        yield
    except BaseException as error:
        # The message of an unexpected exception may quote patient text.
        reason = str(error) if isinstance(error, MedrouteError | OSError) else type(error).__name__
        is_refused = isinstance(error, BuildRefusedError)
        update = make_outcome_update("refused" if is_refused else "failed", reason)
        with suppress(StoreError):
            state_cache.update_state(lambda _: [update])
        raise
    finally:
        stop_event.set()
