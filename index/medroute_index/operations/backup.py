"""Backs up the store to one file, which can be restored into any store backend."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from itertools import batched
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from medroute_core.errors import ConfirmationRequiredError, StoreError
from medroute_core.schemas.records import Doctor
from medroute_core.system.atomic_write import write_file_atomically
from medroute_index.operations.history import adopt_snapshots
from medroute_index.store import serialization
from medroute_index.store.interface import HEADER_ENTRY, PAGE_SIZE
from medroute_index.store.tables import (
    AVAILABILITIES,
    DOCTORS,
    LAST_BACKUP,
    RESTORE_GAP,
    SINGLETON_KEY,
    Availability,
    Event,
)
from medroute_index.workspace import Workspace

_ROSTER_PREFIXES = (f"{DOCTORS.name}/", f"{AVAILABILITIES.name}/")
"""The entries that a restore reverts even if the store has newer versions."""


class _Backup(BaseModel):
    sha256: str
    entries: dict[str, str]


def backup_store(path: str | Path, *, home: str | Path | None = None) -> int:
    """Write a point-in-time copy of the store to `path`, and return its entry count."""
    path = Path(path)
    state_cache, started_at = Workspace.from_directory(home).state_cache, datetime.now(UTC)
    store = state_cache.store
    entries = store.read_changes(0).entries
    if not (header := serialization.read_header(entries, store.name)):
        raise StoreError(f"the store {store.name} is empty, so there is nothing to back up")
    if path.exists() and path.stat().st_size and _read_backup(path)[0].identity != header.identity:
        raise StoreError(f"{path}: is the backup of another store; choose another path")
    decoded_entries = {name: entry.decode() for name, entry in entries.items()}
    backup = _Backup(sha256=_compute_checksum(decoded_entries), entries=decoded_entries)
    with write_file_atomically(path) as file:
        file.write(backup.model_dump_json().encode())
    state_cache.update_state(
        lambda _: [LAST_BACKUP.make_update(SINGLETON_KEY, Event(at=started_at))]
    )
    return len(entries) - 1  # The header is not counted.


def restore_store(
    path: str | Path, *, confirm: bool = False, home: str | Path | None = None
) -> int:
    """Restore the backup at `path` into an empty store, or revert a store's roster to it.

    A revert that changes the roster needs `confirm`, or raises an error that lists the changes.
    Erasures and key revocations are never undone. Returns the backup's entry count.
    """
    header, backup_entries = _read_backup(Path(path))
    workspace = Workspace.from_directory(home)
    newest_manifest = next(workspace.repository.iter_manifests(), None)
    if newest_manifest and newest_manifest.store != header.identity:
        raise StoreError(f"{path}: is not a backup of the store that the snapshots belong to")
    while not _try_restore_entries(workspace, header.identity, backup_entries, confirm=confirm):
        pass
    adopt_snapshots(workspace)
    return len(backup_entries) - 1  # The header is not counted.


def confirm_restore(*, home: str | Path | None = None) -> None:
    """Allow builds again, once the erasures and revocations since the backup are repeated."""
    workspace = Workspace.from_directory(home)
    if SINGLETON_KEY not in workspace.state_cache.state[RESTORE_GAP]:
        raise StoreError(f"the store {workspace.store.name} has no restore to confirm")
    workspace.state_cache.update_state(lambda _: [RESTORE_GAP.make_update(SINGLETON_KEY, None)])


def _try_restore_entries(
    workspace: Workspace, identity: str, backup_entries: Mapping[str, bytes], *, confirm: bool
) -> bool:
    """Return False if the store was modified concurrently."""
    store = workspace.store
    stored_entries = store.read_changes(0).entries
    header = serialization.read_header(stored_entries, store.name)
    # A journalled removal replaces its backed-up entry, which is then never written.
    journalled_entries = workspace.journal.read_entries(identity)
    source = {
        **backup_entries,
        **serialization.select_newer_entries(journalled_entries, backup_entries),
    }
    updates = serialization.select_newer_entries(source, stored_entries)
    if header is None:
        if not workspace.journal.has_journal(identity):
            name, gap = RESTORE_GAP.make_update(SINGLETON_KEY, _get_last_write(backup_entries))
            updates[name] = serialization.serialize_entry(gap, backup_entries.get(name))
        # The header is last, so that an interrupted restore leaves a store that counts as empty.
        updates[HEADER_ENTRY] = serialization.Header(identity=identity).to_bytes()
    elif header.identity != identity:
        raise StoreError(f"the store {store.name} is another forum's; restore into an empty store")
    else:
        updates |= _revert_roster(stored_entries, backup_entries)
        changes = list(_iter_roster_changes(stored_entries, updates))
        if changes and not confirm:
            raise ConfirmationRequiredError(
                f"restoring would revert {len(changes)} roster changes; to proceed, pass --yes",
                changes,
            )
    for page in batched(updates.items(), PAGE_SIZE, strict=False):
        expected_entries = {name: stored_entries.get(name) for name in (*dict(page), HEADER_ENTRY)}
        if not store.compare_and_set(dict(page), expected_entries):
            return False
    return True


def _get_last_write(entries: Mapping[str, bytes]) -> Event:
    records = (entry for name, entry in entries.items() if name != HEADER_ENTRY)
    nanoseconds = max(map(serialization.get_write_time, records), default=0)
    return Event(at=datetime.fromtimestamp(nanoseconds / 10**9, UTC))


def _revert_roster(
    stored_entries: Mapping[str, bytes], backup_entries: Mapping[str, bytes]
) -> dict[str, bytes]:
    return {
        name: serialization.serialize_entry(_read_record(backup_entries, name), entry)
        for name, entry in serialization.select_newer_entries(
            stored_entries, backup_entries
        ).items()
        if name.startswith(_ROSTER_PREFIXES)
    }


def _iter_roster_changes(
    stored_entries: Mapping[str, bytes], updates: Mapping[str, bytes]
) -> Iterator[str]:
    for name in sorted(name for name in updates if name.startswith(_ROSTER_PREFIXES)):
        table_name, _, doctor_id = name.partition("/")
        current, restored = (_read_record(entries, name) for entries in (stored_entries, updates))
        if table_name == AVAILABILITIES.name:
            current, restored = current or Availability(), restored or Availability()
            for field, value in restored:
                if (current_value := getattr(current, field)) != value:
                    yield f"doctor {doctor_id}: {field} from {current_value} to {value}"
        elif current != restored:
            yield f"doctor {doctor_id}: {_describe_doctor_change(current, restored)}"


def _describe_doctor_change(current: Doctor | None, restored: Doctor | None) -> str:
    if current and not current.active:
        return "was deleted, and would return"
    if restored and not restored.active:
        return "would be deleted"
    return "the profile would revert" if restored else "the profile set by PUT would be dropped"


def _read_record(entries: Mapping[str, bytes], name: str) -> Any:
    return serialization.deserialize_entry(name, entries[name]) if name in entries else None


def _read_backup(path: Path) -> tuple[serialization.Header, dict[str, bytes]]:
    try:
        backup = _Backup.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        raise StoreError(f"{path}: not a backup of a medroute store, or truncated") from None
    entries = {name: entry.encode() for name, entry in backup.entries.items()}
    is_intact = backup.sha256 == _compute_checksum(backup.entries)
    if not (is_intact and (header := serialization.read_header(entries, str(path)))):
        raise StoreError(f"{path}: corrupt or edited; its SHA-256 checksum does not match")
    return header, entries


def _compute_checksum(entries: Mapping[str, str]) -> str:
    return sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()
