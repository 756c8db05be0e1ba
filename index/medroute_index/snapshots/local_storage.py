"""Snapshot storage on the local disk."""

import re
import shutil
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import override

from medroute_core.errors import SnapshotError
from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_core.system.atomic_write import write_directory_atomically
from medroute_core.system.locks import DirectoryLock
from medroute_index.snapshots import texts
from medroute_index.snapshots.catalogue import Catalogue
from medroute_index.snapshots.manifest import (
    CATALOGUE_FILE,
    TEXTS_DIRECTORY,
    VERSION_PATTERN,
    SnapshotManifest,
)
from medroute_index.snapshots.storage import ErasureResult, SnapshotStorage

_DIRECTORY_NAME_PATTERN = re.compile(rf"\.?{VERSION_PATTERN.pattern}(\.\w+)?")
"""Matches complete snapshots, and their staging and temporary directories."""


class LocalStorage(SnapshotStorage):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory

    def iter_manifests(self) -> Iterator[SnapshotManifest]:
        """Yield the readable manifests, newest first."""
        for version in filter(VERSION_PATTERN.fullmatch, self._list_snapshot_names()):
            with suppress(SnapshotError, OSError):
                yield SnapshotManifest.read_manifest(self.directory / version)

    @contextmanager
    def stage_snapshot(self, version: str, lock_stack: ExitStack) -> Iterator[Path]:
        """Yield the staging directory of `version`.

        It is locked against pruning until `lock_stack` closes.
        """
        with write_directory_atomically(self._ensure_directory() / version) as staging_directory:
            lock_stack.enter_context(DirectoryLock.acquire_shared(staging_directory))
            yield staging_directory

    @contextmanager
    def create_temporary_directory(self, version: str) -> Iterator[Path]:
        """Yield a directory that `apply_erasures` covers, and that is pruned after a crash."""
        with (
            TemporaryDirectory(
                prefix=f".{version}.", dir=self._ensure_directory().resolve()
            ) as name,
            DirectoryLock.acquire_shared(Path(name)),
        ):
            yield Path(name)

    def acquire_download_lock(self) -> DirectoryLock:
        return DirectoryLock.acquire_exclusive(self._ensure_directory())

    def prune_snapshots(self, get_retained_versions: Callable[[], Collection[str]]) -> None:
        """Delete the unretained and the incomplete snapshots that no process has locked."""
        retained_versions = get_retained_versions()
        for name in self._list_snapshot_names():
            if name in retained_versions:
                continue
            if lock := DirectoryLock.try_acquire_exclusive(self.directory / name):
                with lock:
                    # Its build may have published it since the first call.
                    if name not in get_retained_versions():
                        _delete_snapshot(self.directory / name)

    def delete_if_unused(self, version: str) -> None:
        if lock := DirectoryLock.try_acquire_exclusive(self.directory / version):
            with lock:
                _delete_snapshot(self.directory / version)

    def _ensure_directory(self) -> Path:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.directory

    @override
    def _list_snapshot_names(self) -> list[str]:
        names: list[str] = []
        with suppress(FileNotFoundError):  # Unlike `glob`, `iterdir` reports other errors.
            names = [path.name for path in self.directory.iterdir()]
        return sorted(filter(_DIRECTORY_NAME_PATTERN.fullmatch, names), reverse=True)

    @override
    def _get_cache_key(self, name: str) -> Hashable:
        # The inode distinguishes a new download of the same version.
        return name, (self.directory / name).stat().st_ino

    @override
    def _erase_snapshot_texts(self, name: str, erasure_filter: ErasureFilter) -> ErasureResult:
        changed = erase_texts(self.directory / name, erasure_filter)
        return ErasureResult(changed, is_final=bool(VERSION_PATTERN.fullmatch(name)))

    @override
    def _describe_erasure_failure(self, name: str, error: Exception) -> str | None:
        directory = self.directory / name
        if not _path_exists(directory / TEXTS_DIRECTORY):  # Renamed or pruned concurrently.
            return None
        return f"{directory} may still hold erased text, so delete it ({error})"


def erase_texts(snapshot_directory: Path, erasure_filter: ErasureFilter) -> bool:
    """Overwrite the texts that `erasure_filter` covers, and return whether any changed."""
    if not (erasure_filter.by_id and _path_exists(snapshot_directory / TEXTS_DIRECTORY)):
        return False
    with closing(Catalogue(snapshot_directory / CATALOGUE_FILE)) as catalogue:
        spans_by_file = catalogue.find_erased_spans(erasure_filter)
    changed = False
    for file_name, spans in spans_by_file.items():
        if _path_exists(path := snapshot_directory / file_name):
            changed |= texts.overwrite_file_spans(path, spans)
    return changed


def _path_exists(path: Path) -> bool:
    """`Path.exists` returns False on an I/O error too."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _delete_snapshot(directory: Path) -> None:
    # Delete the texts first: an erasure cannot locate them without the catalogue.
    shutil.rmtree(directory / TEXTS_DIRECTORY, ignore_errors=True)
    if not _path_exists(directory / TEXTS_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)
