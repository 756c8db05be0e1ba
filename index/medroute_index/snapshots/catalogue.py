"""A snapshot's index of consultations: ids, digests and text offsets, but no text."""

import math
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_index.snapshots.manifest import make_corruption_error
from medroute_index.snapshots.texts import Span, get_file_name

_CREATE_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA user_version = 2;
    CREATE TABLE consultations (
        consultation_id TEXT NOT NULL,
        wording BLOB NOT NULL,
        text_key BLOB NOT NULL,
        number INTEGER,
        stands_alone INTEGER NOT NULL,
        timestamp REAL,
        file INTEGER NOT NULL,
        start INTEGER NOT NULL,
        size INTEGER NOT NULL,
        crc INTEGER NOT NULL,
        preference INTEGER NOT NULL,
        category TEXT,
        post_id TEXT
    );
    CREATE TABLE files (
        first_row INTEGER NOT NULL,
        last_row INTEGER NOT NULL,
        crc INTEGER NOT NULL
    );
"""
_CREATE_INDEXES = """
    CREATE UNIQUE INDEX ids ON consultations (consultation_id);
    CREATE INDEX wordings ON consultations (wording, number);
    CREATE INDEX copies ON consultations (number, preference DESC, timestamp DESC);
    CREATE INDEX categories ON consultations (category, number) WHERE category IS NOT NULL;
    CREATE INDEX posts ON consultations (post_id) WHERE post_id IS NOT NULL;
    CREATE INDEX same_text ON consultations (text_key, preference DESC, timestamp DESC)
        WHERE stands_alone;
"""
# Shadows the table of a format 1 catalogue, which lacks the last three columns.
_CREATE_FORMAT_1_VIEW = """
    CREATE TEMP VIEW consultations AS
    SELECT rowid, *, stands_alone AS preference, NULL AS category, NULL AS post_id
    FROM main.consultations
"""
_COLUMNS = """consultation_id, wording, text_key, number, stands_alone, timestamp, preference,
    category, post_id, file, start, size, crc"""
_PREFERENCE_ORDER = "ORDER BY preference DESC, timestamp DESC"
_MAX_FETCH_ROWS = 1024


class CatalogueEntry(NamedTuple):
    consultation_id: str
    fingerprint: bytes
    text_hash: bytes
    """The question's `hash_question` digest."""
    question_row: int | None
    """The row of its question in the vector index, or None if it is unanswered."""
    is_self_contained: bool
    """Whether the answer depends only on the question, and not on later patient turns."""
    timestamp: float | None
    preference: int
    category: str | None
    """Normalized with `normalize_text`."""
    post_id: str | None
    span: Span


class TextsFile(NamedTuple):
    first_row: int
    last_row: int
    crc: int
    """The CRC-32 of the entire file, before any erasure."""


def write_catalogue(
    path: Path, entries: Iterable[CatalogueEntry], files: Iterable[TextsFile]
) -> None:
    rows = ((*entry[:-1], *entry.span) for entry in entries)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(_CREATE_TABLES)
        statement = f"INSERT INTO consultations ({_COLUMNS}) VALUES ({', '.join('?' * 13)})"
        connection.executemany(statement, rows)
        connection.executemany("INSERT INTO files VALUES (?, ?, ?)", files)
        connection.commit()
        connection.executescript(_CREATE_INDEXES)


class Catalogue:
    """Thread-safe. The connection is closed by `close()`, or else on garbage collection."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._uri = f"{path.absolute().as_uri()}?immutable=1&mode=ro"
        with self._lock_connection():
            self._connection = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
            if self._connection.execute("PRAGMA user_version").fetchone() == (0,):
                self._connection.execute(_CREATE_FORMAT_1_VIEW)
        self._finalizer = weakref.finalize(self, self._connection.close)
        self._finalizer.atexit = False  # A daemon thread may still be reading at exit.

    def close(self) -> None:
        with self._lock:
            self._finalizer()

    def list_files(self) -> list[TextsFile]:
        with self._lock_connection():
            return list(starmap(TextsFile, self._connection.execute("SELECT * FROM files")))

    def iter_file_entries(self, file: TextsFile) -> Iterator[CatalogueEntry]:
        return self._select_entries("WHERE rowid BETWEEN ? AND ?", file.first_row, file.last_row)

    def sample_entries(self, max_count: int) -> list[CatalogueEntry]:
        """Return at most `max_count` entries, by a constant stride."""
        with self._lock_connection():
            cursor = self._connection.execute("SELECT max(rowid) FROM consultations")
            (row_count,) = cursor.fetchone()
        stride = math.ceil((row_count or 1) / max_count)
        return list(self._select_entries("WHERE rowid % ? = 0", stride))

    def find_entry(self, consultation_id: str) -> CatalogueEntry | None:
        return next(self._select_entries("WHERE consultation_id = ?", consultation_id), None)

    def iter_by_fingerprint(self, fingerprint: bytes) -> Iterator[CatalogueEntry]:
        return self._select_entries("WHERE wording = ?", fingerprint)

    def iter_by_post(self, post_id: str) -> Iterator[CatalogueEntry]:
        return self._select_entries("WHERE post_id = ?", post_id)

    def list_category_rows(self, category: str) -> list[int]:
        query = "SELECT DISTINCT number FROM consultations WHERE category = ? AND number NOT NULL"
        with self._lock_connection():
            return [row for (row,) in self._connection.execute(query, [category])]

    def count_copies(self, question_row: int) -> int:
        query = "SELECT count(*) FROM consultations WHERE number = ?"
        with self._lock_connection():
            return int(self._connection.execute(query, [question_row]).fetchone()[0])

    def list_ids_missing_from(self, other: Catalogue) -> list[str]:
        """Omit an id whose question has a new id in `other`, because it was only renumbered."""
        query = """
            SELECT consultation_id FROM main.consultations
            WHERE consultation_id NOT IN (SELECT consultation_id FROM other.consultations)
            AND text_key NOT IN (
                SELECT text_key FROM other.consultations
                WHERE consultation_id NOT IN (SELECT consultation_id FROM main.consultations)
            )
        """
        with self._lock_connection():
            self._connection.execute("ATTACH ? AS other", [other._uri])
            try:
                return [consultation_id for (consultation_id,) in self._connection.execute(query)]
            finally:
                self._connection.execute("DETACH other")

    def find_question_row(self, fingerprint: bytes) -> int | None:
        entries = self._select_entries("WHERE wording = ? AND number IS NOT NULL", fingerprint)
        return entry.question_row if (entry := next(entries, None)) else None

    def iter_copies(
        self, question_row: int, text_hash: bytes | None = None
    ) -> Iterator[CatalogueEntry]:
        """Yield the entries of `question_row`, in order of preference.

        Self-contained entries with `text_hash` come first. Ties are newest first.
        """
        if text_hash:
            # The unary plus makes SQLite search by text_key, which is the more selective.
            clause = f"WHERE text_key = ? AND stands_alone AND +number = ? {_PREFERENCE_ORDER}"
            yield from self._select_entries(clause, text_hash, question_row)
        yield from self._select_entries(f"WHERE number = ? {_PREFERENCE_ORDER}", question_row)

    def find_erased_entries(self, erasure_filter: ErasureFilter) -> list[CatalogueEntry]:
        erasures = erasure_filter.by_id
        erased_entries = [entry for entry in map(self.find_entry, erasures) if entry]
        erased_entries += [entry for post_id in erasures for entry in self.iter_by_post(post_id)]
        # An erasure has no fingerprint if its id was not in the snapshot active at the time.
        catalogue_fingerprints = {
            entry.fingerprint
            for entry in erased_entries
            if (erasures.get(entry.consultation_id) or erasures[str(entry.post_id)]).every_copy
        }
        copies = [
            entry
            for fingerprint in erasure_filter.every_copy_fingerprints | catalogue_fingerprints
            for entry in self.iter_by_fingerprint(fingerprint)
        ]
        return list(dict.fromkeys(erased_entries + copies))

    def find_erased_spans(self, erasure_filter: ErasureFilter) -> dict[str, list[Span]]:
        """Return the spans of the erased texts, by file name."""
        spans_by_file: dict[str, list[Span]] = {}
        for entry in self.find_erased_entries(erasure_filter):
            spans_by_file.setdefault(get_file_name(entry.span.file_index), []).append(entry.span)
        return spans_by_file

    def _select_entries(self, clause: str, *parameters: object) -> Iterator[CatalogueEntry]:
        """Fetch rows lazily, because a question can have thousands of copies."""
        with self._lock_connection():
            query = f"SELECT {_COLUMNS} FROM consultations {clause}"
            cursor = self._connection.execute(query, parameters)
            rows = cursor.fetchmany(1)
        while rows:
            yield from (CatalogueEntry._make((*row[:-4], Span(*row[-4:]))) for row in rows)
            with self._lock_connection():
                rows = cursor.fetchmany(min(4 * len(rows), _MAX_FETCH_ROWS))

    @contextmanager
    def _lock_connection(self) -> Iterator[None]:
        """Hold the connection's lock, and report SQLite errors as snapshot corruption."""
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise make_corruption_error(self._path) from error
