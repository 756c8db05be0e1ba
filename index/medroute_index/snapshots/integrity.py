"""Notices damage to a snapshot that is being served."""

import time
from pathlib import Path

from medroute_index.snapshots.manifest import (
    make_corruption_error,
    verify_checksum,
)
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.snapshots.texts import get_file_name

_CHECK_INTERVAL_SECONDS = 1


class IntegrityMonitor:
    """Verifies a file again when its size or modification time changes.

    Damage that changes neither is found when a query reads the text.
    """

    def __init__(self) -> None:
        self._signatures: dict[Path, tuple[int, int]] = {}
        self._next_check_time = 0.0

    def check_snapshot(self, snapshot: Snapshot) -> bool:
        """Raise CorruptSnapshotError on damage. Return False if no check was due."""
        if time.monotonic() < self._next_check_time:
            return False
        self._next_check_time = time.monotonic() + _CHECK_INTERVAL_SECONDS
        signatures = {}
        for file_index, file in enumerate(snapshot.archive.catalogue.list_files()):
            path = snapshot.directory / get_file_name(file_index)
            signatures[path] = signature = _read_signature(path)
            if signature != self._signatures.get(path):
                snapshot.archive.check_texts_file(path, file)
        for name, checksum in snapshot.manifest.checksums.items():
            signatures[path := snapshot.directory / name] = signature = _read_signature(path)
            # Opening the snapshot has just verified these files.
            if signature != self._signatures.get(path, signature):
                verify_checksum(path, checksum)
        self._signatures = signatures
        return True


def _read_signature(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise make_corruption_error(path) from error
    return status.st_size, status.st_mtime_ns
