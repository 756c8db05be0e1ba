"""A copy in the home of each erasure and revocation, which outlives a store that loses them."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from medroute_core.errors import StoreError
from medroute_index.store.serialization import select_newer_entries
from medroute_index.store.sqlite_store import SqliteStore
from medroute_index.store.tables import (
    CASE_ERASURES,
    ERASURES,
    FEEDBACK,
    KEYS,
    RESTORE_GAP,
    VERDICTS,
)

log = logging.getLogger(__name__)


class RemovalJournal:
    """One SQLite file for each store identity. It contains no patient text. Not thread-safe."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._entries: dict[str, bytes] = {}
        self._unwritten_entries: dict[str, bytes] = {}
        self._is_failing = False

    def has_journal(self, identity: str) -> bool:
        return self._get_path(identity).exists()

    def read_entries(self, identity: str) -> Mapping[str, bytes]:
        self._entries = dict(SqliteStore(self._get_path(identity)).read_changes(0).entries)
        return self._entries

    def record_removals(self, identity: str, entries: Mapping[str, bytes]) -> None:
        """Add the removals in `entries`. A failed write is logged, and retried by the next call."""
        removals = {name: entry for name, entry in entries.items() if _is_removal(name, entry)}
        self._unwritten_entries |= select_newer_entries(removals, self._entries)
        if not self._unwritten_entries and self.has_journal(identity):
            return
        try:
            SqliteStore(self._get_path(identity)).compare_and_set(self._unwritten_entries, {})
        except (StoreError, OSError) as error:
            if not self._is_failing:
                log.warning("Can't write the journal of erasures and revocations: %s", error)
            self._is_failing = True
            return
        self._entries |= self._unwritten_entries
        self._unwritten_entries, self._is_failing = {}, False

    def _get_path(self, identity: str) -> Path:
        return self._directory / f"{identity}.sqlite"


def _is_removal(name: str, entry: bytes) -> bool:
    table_name = name.partition("/")[0]
    if table_name in (FEEDBACK.name, VERDICTS.name):
        return entry.endswith(b"null]")
    if table_name == KEYS.name:
        return bool(json.loads(entry)[1]["revoked_at"])
    return table_name in (ERASURES.name, CASE_ERASURES.name, RESTORE_GAP.name)
