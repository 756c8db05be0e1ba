"""Groups entries by thread in a temporary database, which keeps their text out of memory."""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from pydantic import TypeAdapter

from medroute_core.datasets.threads.records import Entry
from medroute_core.errors import DataError

_ENTRY = TypeAdapter(Entry)


class StagedThreads:
    def __init__(self, entries: Iterable[Entry]) -> None:
        # SQLite unlinks an unnamed database's file on creation, so no text outlives the process.
        self._connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        thread_indices: dict[str, int] = {}
        rows = (
            (
                thread_indices.setdefault(entry.thread_id, len(thread_indices)),
                _ENTRY.dump_json(entry),
            )
            for entry in entries
        )
        try:
            with self._connection:
                self._connection.execute("CREATE TABLE entries (thread_index, entry)")
                self._connection.executemany("INSERT INTO entries VALUES (?, ?)", rows)
                self._connection.execute("CREATE INDEX by_thread ON entries (thread_index)")
        except sqlite3.OperationalError as error:
            raise DataError(
                f"the posts can't be joined in the temporary directory ({error}); set TMPDIR"
            ) from None

    def iter_threads(self) -> Iterator[list[Entry]]:
        """Yield the entries of each thread. Threads and entries are in order of insertion."""
        rows = self._connection.execute("SELECT * FROM entries ORDER BY thread_index, rowid")
        for _, thread_rows in groupby(rows, itemgetter(0)):
            yield [_ENTRY.validate_json(data) for _, data in thread_rows]
