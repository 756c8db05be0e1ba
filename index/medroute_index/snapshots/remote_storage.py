"""Snapshot storage in a shared directory or bucket: builds upload to it, replicas download."""

import io
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import override

import fsspec
from fsspec.implementations.local import LocalFileSystem

from medroute_core.errors import MedrouteError, SetupError, SnapshotError
from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_index.snapshots import texts
from medroute_index.snapshots.catalogue import Catalogue
from medroute_index.snapshots.manifest import (
    CATALOGUE_FILE,
    MANIFEST_CHECKSUM_FILE,
    TEXTS_DIRECTORY,
    VERSION_PATTERN,
    SnapshotManifest,
)
from medroute_index.snapshots.storage import ErasureResult, SnapshotStorage


class RemoteStorage(SnapshotStorage):
    """An erasure reads a snapshot's catalogue from `local_directory`, if it has a copy."""

    def __init__(self, url: str, local_directory: Path) -> None:
        super().__init__()
        self.url = url.rstrip("/")
        self._local_directory = local_directory
        with self._translate_errors():
            self._filesystem, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        self._is_local_filesystem = isinstance(self._filesystem, LocalFileSystem)

    def list_versions(self) -> list[str]:
        """Return the versions of complete and incomplete snapshots, newest first."""
        return sorted(filter(VERSION_PATTERN.fullmatch, self._list_names("")), reverse=True)

    def is_complete(self, version: str) -> bool:
        return MANIFEST_CHECKSUM_FILE in self._list_names(version)

    def require_any_version(self, versions: Collection[str]) -> None:
        """An unmounted directory lists as empty, which must not pass for a finished erasure."""
        if versions and set(versions).isdisjoint(self.list_versions()):
            raise SnapshotError(
                f"{self.url}: has none of the retained snapshots, so their text was not erased; "
                "is it mounted? Then repeat the erasure"
            )

    def iter_manifests(self) -> Iterator[SnapshotManifest]:
        """Yield the valid manifests of complete snapshots, newest first."""
        for version in filter(self.is_complete, self.list_versions()):
            manifest_path = f"{self._root}/{version}/{SnapshotManifest.FILE}"
            with self._translate_errors():
                content = self._filesystem.cat_file(manifest_path)
            with suppress(ValueError):
                yield SnapshotManifest.model_validate_json(content)

    def upload_snapshot(self, directory: Path) -> None:
        paths = (path for path in directory.rglob("*") if path.is_file())
        file_names = [path.relative_to(directory).as_posix() for path in paths]
        with self._translate_errors():
            for file_name in _sort_for_transfer(file_names):
                target_path = f"{self._root}/{directory.name}/{file_name}"
                if self._is_local_filesystem:
                    Path(self._root).mkdir(mode=0o700, exist_ok=True)
                    Path(target_path).parent.mkdir(parents=True, exist_ok=True)
                self._filesystem.put_file(str(directory / file_name), target_path)

    def download_snapshot(self, version: str, directory: Path) -> None:
        prefix = f"{self._root}/{version}/"
        with self._translate_errors():
            file_names = [path.removeprefix(prefix) for path in self._filesystem.find(prefix)]
            if MANIFEST_CHECKSUM_FILE not in file_names:
                raise SnapshotError(f"{self.url}: has no snapshot {version}")
            for file_name in _sort_for_transfer(file_names):
                if (target_path := (directory / file_name).resolve()).is_relative_to(directory):
                    target_path.parent.mkdir(parents=True, exist_ok=True)
                    self._filesystem.get_file(prefix + file_name, str(target_path))

    def download_catalogue(self, version: str, directory: Path) -> None:
        with self._translate_errors():
            path = f"{self._root}/{version}/{CATALOGUE_FILE}"
            self._filesystem.get_file(path, str(directory / CATALOGUE_FILE))

    def delete_snapshot(self, version: str) -> None:
        # Delete the texts first: an erasure cannot locate them without the catalogue.
        for path in (f"{version}/{TEXTS_DIRECTORY}", version):
            with self._translate_errors(), suppress(FileNotFoundError):
                self._filesystem.rm(f"{self._root}/{path}", recursive=True)
            # s3fs does not report the objects that it failed to delete.
            if self._list_names(f"{version}/{TEXTS_DIRECTORY}"):
                raise SnapshotError(f"{self.url}: can't delete the texts of snapshot {version}")

    def _list_names(self, directory: str) -> list[str]:
        """fsspec's `find` and `exists` treat an I/O error as an absent file, and `ls` does not."""
        paths = []
        with self._translate_errors(), suppress(FileNotFoundError):
            paths = self._filesystem.ls(f"{self._root}/{directory}".rstrip("/"), detail=False)
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    @override
    def _list_snapshot_names(self) -> list[str]:
        return self.list_versions()

    @override
    def _erase_snapshot_texts(self, name: str, erasure_filter: ErasureFilter) -> ErasureResult:
        was_complete = self.is_complete(name)
        changed = self._overwrite_erased_texts(name, erasure_filter)
        # A write can race with another replica's, so only a pass without writes is final.
        return ErasureResult(changed, is_final=was_complete and not changed)

    @override
    def _describe_erasure_failure(self, name: str, error: Exception) -> str:
        return f"snapshot {name} may still hold erased text ({error})"

    def _overwrite_erased_texts(self, version: str, erasure_filter: ErasureFilter) -> bool:
        prefix = f"{self._root}/{version}/"
        catalogue_path = self._local_directory / version / CATALOGUE_FILE
        changed = False
        with self._translate_errors(), TemporaryDirectory() as temporary_directory:
            if not (names := self._list_names(f"{version}/{TEXTS_DIRECTORY}")):
                return False
            if not catalogue_path.exists():
                catalogue_path = Path(temporary_directory, CATALOGUE_FILE)
                self.download_catalogue(version, catalogue_path.parent)
            with closing(Catalogue(catalogue_path)) as catalogue:
                spans_by_file = catalogue.find_erased_spans(erasure_filter)
            for file_name, spans in spans_by_file.items():
                if Path(file_name).name in names:
                    changed |= self._overwrite_spans(prefix + file_name, spans)
        return changed

    def _overwrite_spans(self, path: str, spans: Collection[texts.Span]) -> bool:
        if self._is_local_filesystem:
            return texts.overwrite_file_spans(Path(path), spans)
        span_contents = (
            self._filesystem.cat_file(path, start=span.offset, end=span.offset + span.byte_count)
            for span in spans
        )
        if all(map(texts.is_overwritten, span_contents)):
            return False
        buffer = io.BytesIO(self._filesystem.cat_file(path))
        texts.overwrite_spans(buffer, spans)
        self._filesystem.pipe_file(path, buffer.getvalue())
        return True

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MedrouteError:
            raise
        except ImportError as error:
            raise SetupError(f'{self.url}: {error}; for S3, run: pip install ".[s3]"') from error
        except Exception as error:  # Each fsspec backend raises its own exception types.
            raise SnapshotError(f"{self.url}: {error}") from error


def _sort_for_transfer(file_names: list[str]) -> list[str]:
    """Order the catalogue before the texts that it locates, and the completion marker last."""
    return sorted(
        file_names, key=lambda name: (name != CATALOGUE_FILE, name == MANIFEST_CHECKSUM_FILE)
    )
