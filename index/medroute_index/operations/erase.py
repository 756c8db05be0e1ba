"""Permanently erases a consultation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from medroute_core.errors import QueryError, SnapshotError
from medroute_core.schemas.records import RequestId
from medroute_core.text.greetings import compute_fingerprint
from medroute_index.snapshots.archive import Archive
from medroute_index.snapshots.catalogue import CatalogueEntry
from medroute_index.store.erased_records import delete_erased_records
from medroute_index.store.erasures import make_erasure_update
from medroute_index.store.tables import ERASURES, FEEDBACK, LIVE_CONSULTATIONS, StoreState
from medroute_index.workspace import Workspace

_MIN_UNIQUE_QUESTION_BYTES = 100
"""Two patients do not write the same text of this length."""


class Erased(BaseModel):
    consultation_ids: list[str] = Field(
        description="The one named, then the other rows of its post, then its copies."
    )
    found: bool = Field(
        description="If false, the index has not met this id. It is kept out all the same."
    )


def erase(
    consultation_id: str, *, every_copy: bool = False, home: str | Path | None = None
) -> Erased:
    """Erase a consultation. Returns after its text is overwritten in every reachable snapshot."""
    try:
        consultation_id = TypeAdapter(RequestId).validate_python(consultation_id)
    except ValidationError:
        raise QueryError("consultation_id must be a string of 1 to 200 characters") from None
    workspace = Workspace.from_directory(home)
    workspace.require_active_snapshot()  # A mistyped --home must not be reported as success.
    result = record_erasure(workspace, consultation_id, every_copy=every_copy)
    workspace.apply_erasures()
    return result


class _Row(NamedTuple):
    """One version of a consultation, in a snapshot or in the store."""

    consultation_id: str
    post_id: str | None
    fingerprint: bytes
    text_hash: bytes
    timestamp: float | None
    masked_question: str
    """Empty if it is erased or unreadable."""

    @property
    def fingerprints(self) -> list[bytes]:
        masked = [compute_fingerprint(self.masked_question)] if self.masked_question else []
        return [self.fingerprint, *masked]

    def is_same_post(self, other: _Row) -> bool:
        if self.post_id and other.post_id:
            return self.post_id == other.post_id
        have_different_times = len({self.timestamp, other.timestamp} - {None}) > 1
        is_unique = len(self.masked_question.encode()) >= _MIN_UNIQUE_QUESTION_BYTES
        return self.text_hash == other.text_hash and (is_unique or not have_different_times)


def record_erasure(workspace: Workspace, consultation_id: str, *, every_copy: bool) -> Erased:
    """Write the erasure to the store, and delete its text there. No snapshot is modified."""
    state_cache = workspace.state_cache
    state, archives = state_cache.refresh_state(), list(workspace.repository.iter_archives())
    named_rows = list(_iter_named_rows(state, archives, consultation_id))
    fingerprints = dict.fromkeys(key for row in named_rows for key in row.fingerprints)
    if previous := state[ERASURES].get(consultation_id):
        fingerprints |= dict.fromkeys(previous.fingerprints)
    # Feedback has the wording of a consultation that has left every retained snapshot.
    for feedback in state[FEEDBACK].values():
        if feedback.consultation_id == consultation_id and feedback.matched:
            masked_fingerprint = compute_fingerprint(feedback.question or "")
            fingerprints |= dict.fromkeys([feedback.matched, masked_fingerprint])

    copies = list(_iter_copies(state, archives, list(fingerprints)))
    post_rows = [row for row in copies if any(named.is_same_post(row) for named in named_rows)]
    rows = [*named_rows, *post_rows, *(copies if every_copy else ())]
    erased_ids = list(dict.fromkeys([consultation_id, *(row.consultation_id for row in rows)]))
    # Erasing the post's own id also keeps out the answers that it gets later.
    keys = dict.fromkeys([*erased_ids, *(row.post_id for row in rows if row.post_id)])
    state_cache.update_in_pages(
        lambda state: (
            update
            for key in keys
            if (
                update := make_erasure_update(state, key, fingerprints, every_copy=every_copy)
            ).record
            != state[ERASURES].get(key)
        )
    )
    delete_erased_records(state_cache)
    return Erased(consultation_ids=erased_ids, found=bool(fingerprints))


def _iter_named_rows(state: StoreState, archives: Sequence[Archive], key: str) -> Iterator[_Row]:
    """Yield each version of the consultation, or of the post, whose id is `key`."""
    if key in state[LIVE_CONSULTATIONS]:
        yield _make_live_row(state, key)
    for archive in archives:
        with suppress(SnapshotError):
            entries = [archive.catalogue.find_entry(key), *archive.catalogue.iter_by_post(key)]
            yield from (
                _make_row(entry, _read_question(archive, entry)) for entry in entries if entry
            )


def _iter_copies(
    state: StoreState, archives: Sequence[Archive], fingerprints: Sequence[bytes]
) -> Iterator[_Row]:
    for key, consultation in state[LIVE_CONSULTATIONS].items():
        if consultation.wording in fingerprints:
            yield _make_live_row(state, key)
    for archive in archives:
        with suppress(SnapshotError):
            for fingerprint in fingerprints:
                entries = archive.catalogue.iter_by_fingerprint(fingerprint)
                yield from (_make_row(entry, "") for entry in entries)


def _read_question(archive: Archive, entry: CatalogueEntry) -> str:
    with suppress(SnapshotError):
        if record := archive.read_entry(entry):
            return record.question
    return ""


def _make_row(entry: CatalogueEntry, question: str) -> _Row:
    digests = entry.fingerprint, entry.text_hash
    return _Row(entry.consultation_id, entry.post_id, *digests, entry.timestamp, question)


def _make_live_row(state: StoreState, key: str) -> _Row:
    live = state[LIVE_CONSULTATIONS][key]
    timestamp = None if live.asked_at == live.written_at else live.asked_at.timestamp()
    return _Row(key, None, live.wording, live.text_key, timestamp, live.question)
