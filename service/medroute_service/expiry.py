"""The background task that applies timeouts: to cases, and to the lease of a killed build."""

import time
from contextlib import nullcontext
from functools import partial

from medroute_core.system.locks import DirectoryLock
from medroute_index.store.builds import is_build_running, iter_killed_build_updates
from medroute_index.store.cases import iter_case_expiries
from medroute_index.store.tables import CLOSED_CASES
from medroute_index.workspace import Workspace

_MIN_INTERVAL_SECONDS = 1
_SCANNED_CASES_PER_SECOND = 5000
_MIN_PURGE_INTERVAL_SECONDS = 3600


class ExpiryStep:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._next_run_time = self._next_purge_time = 0.0
        self._is_purge_due = False

    def __call__(self) -> bool:
        if (now := time.monotonic()) < self._next_run_time:
            return False
        state_cache = self._workspace.state_cache
        scan_seconds = len(state_cache.state[CLOSED_CASES]) / _SCANNED_CASES_PER_SECOND
        self._next_run_time = now + max(_MIN_INTERVAL_SECONDS, scan_seconds)
        if is_build_running(state_cache.state):
            self._fail_killed_build()
        iter_expiries = partial(iter_case_expiries, self._workspace.settings)
        if next(iter_expiries(state_cache.state), None):
            state_cache.update_in_pages(iter_expiries)
            self._is_purge_due = True
        if self._is_purge_due and now >= self._next_purge_time:
            state_cache.store.purge_deleted_data()
            self._is_purge_due, self._next_purge_time = False, now + _MIN_PURGE_INTERVAL_SECONDS
        return True

    def _fail_killed_build(self) -> None:
        """A build in this home holds its lock, so a free lock shows that no such build runs."""
        workspace = self._workspace
        lock = DirectoryLock.try_acquire_exclusive(workspace.directory)
        with lock or nullcontext():
            idle_builder = workspace.builder_name if lock else None
            workspace.state_cache.update_state(
                lambda state: iter_killed_build_updates(state, idle_builder)
            )
