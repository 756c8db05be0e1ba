"""An open snapshot, verified against its checksums."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_core.schemas.records import DOCTOR_LIST, Doctor
from medroute_core.system.locks import DirectoryLock
from medroute_index.snapshots.archive import Archive
from medroute_index.snapshots.catalogue import CatalogueEntry
from medroute_index.snapshots.manifest import (
    EXPORTED_DOCTORS_FILE,
    SnapshotManifest,
    make_corruption_error,
)


class Snapshot:
    """A context manager. Its directory is locked against pruning until `close()`."""

    def __init__(self, directory: Path, erasure_filter: ErasureFilter | None) -> None:
        """`erasure_filter=None` skips verification, if another process has just done it."""
        if not directory.is_dir():
            raise make_corruption_error(directory)
        self.directory = directory
        self._lock = DirectoryLock.acquire_shared(directory)
        self.overwritten_entries: list[CatalogueEntry] = []
        """The consultations whose text has been overwritten."""
        try:
            if erasure_filter is None:
                self.manifest = SnapshotManifest.read_manifest(directory)
                self.archive = Archive(directory, self.manifest.questions)
            else:
                self.manifest = SnapshotManifest.read_verified(directory)
                unfiltered_archive = Archive(directory, self.manifest.questions)
                self.archive = unfiltered_archive.with_exclusions(erasure_filter)
                self.overwritten_entries = self.archive.verify_texts()
            self.exported_doctors = read_exported_doctors(directory)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the directory lock. Idempotent."""
        self._lock.release_lock()


def read_exported_doctors(snapshot_directory: Path) -> list[Doctor]:
    path = snapshot_directory / EXPORTED_DOCTORS_FILE
    try:
        return DOCTOR_LIST.validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise make_corruption_error(path) from error


def write_exported_doctors(snapshot_directory: Path, doctors: Iterable[Doctor]) -> None:
    (snapshot_directory / EXPORTED_DOCTORS_FILE).write_bytes(DOCTOR_LIST.dump_json(list(doctors)))
