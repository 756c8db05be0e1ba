"""The embedded store: one SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from medroute_core.errors import StoreError
from medroute_index.store.interface import HEADER_ENTRY, ChangeSet, Store

_TIMEOUT_SECONDS = 5
_SCHEMA_STATEMENTS = (
    """CREATE TABLE IF NOT EXISTS entries (
        name TEXT PRIMARY KEY, content BLOB NOT NULL, revision INTEGER NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS revisions ON entries (revision)",
)
_SELECT_REVISION = "SELECT coalesce(max(revision), 0) FROM entries"


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = str(path)

    def read_changes(self, since_revision: int) -> ChangeSet:
        if not self._path.exists():
            return ChangeSet()
        with self._begin_transaction("DEFERRED") as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return ChangeSet()
            (revision,) = connection.execute(_SELECT_REVISION).fetchone()
            query = "SELECT name, content FROM entries WHERE revision > ? OR name = ?"
            entries = dict(connection.execute(query, (since_revision, HEADER_ENTRY)))
            return ChangeSet(str(self._path.stat().st_ino), revision, entries)

    def compare_and_set(
        self, entries: Mapping[str, bytes], expected: Mapping[str, bytes | None]
    ) -> bool:
        if not self._path.exists():
            if any(expected.values()):
                return False
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
        with self._begin_transaction("IMMEDIATE") as connection:
            for statement in _SCHEMA_STATEMENTS:
                connection.execute(statement)
            for name, content in expected.items():
                cursor = connection.execute("SELECT content FROM entries WHERE name = ?", (name,))
                if (cursor.fetchone() or [None])[0] != content:
                    return False
            (revision,) = connection.execute(_SELECT_REVISION).fetchone()
            rows = ((name, content, revision + 1) for name, content in entries.items())
            connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
        return True

    def purge_deleted_data(self) -> None:
        """`secure_delete` misses the copies that B-tree rebalancing leaves in its pages."""
        with self._connect() as connection:
            connection.execute("VACUUM")

    @contextmanager
    def _begin_transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with self._connect() as connection, connection:
            connection.execute(f"BEGIN {mode}")
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # No write-ahead log: without one, a store on a full disk can still be read.
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, timeout=_TIMEOUT_SECONDS, uri=True)) as connection:
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("PRAGMA fullfsync = ON")  # Only macOS needs it.
                connection.execute("PRAGMA secure_delete = ON")
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"store {self.name}: {error}") from error
