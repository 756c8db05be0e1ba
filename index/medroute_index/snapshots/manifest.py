"""The layout of a snapshot directory, and the checksums of its immutable files."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import Field

from medroute_core.errors import CorruptSnapshotError, SnapshotError
from medroute_core.privacy.masker import Masker
from medroute_core.schemas.model_manifest import Manifest
from medroute_index.store.tables import Publication

MODEL_DIRECTORY = "model"
EXPORTED_DOCTORS_FILE = "doctors.json"
ROSTER_DIRECTORY = "roster"
QUESTION_INDEX_FILE = "questions.faiss"
WORD_COUNTS_FILE = "word_counts.npy"
"""Absent in format 1."""
CATALOGUE_FILE = "catalogue.sqlite"
TEXTS_DIRECTORY = "texts"
"""The only mutable files: erasure overwrites them. The catalogue has a checksum of each text."""
MANIFEST_CHECKSUM_FILE = "snapshot.sha256"

VERSION_PATTERN = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")


def generate_version(built_at: datetime) -> str:
    return f"{built_at:%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


class SnapshotManifest(Manifest, Publication):
    FILE = "snapshot.json"
    FORMAT = 2
    ERROR = SnapshotError

    store: str
    """The identity of the store that holds this snapshot's erasures and API keys."""
    masker: Masker
    checksums: dict[str, str]
    quality: dict[str, float] = Field(default_factory=dict)
    """What the build measured on this snapshot. Empty in format 1."""
    hidden_rows: int = 0
    """The number of export rows that were left out as deleted, hidden or private."""

    @property
    def publication(self) -> Publication:
        return Publication.model_validate(self.model_dump())

    def write_manifest(self, directory: Path) -> None:
        super().write_manifest(directory)
        checksum = _hash_file(directory / self.FILE)
        (directory / MANIFEST_CHECKSUM_FILE).write_text(checksum, encoding="ascii")

    @classmethod
    def read_verified(cls, directory: Path) -> Self:
        """Read the manifest, and verify the checksum of every immutable file."""
        checksum_path = directory / MANIFEST_CHECKSUM_FILE
        if not checksum_path.is_file():
            raise make_corruption_error(checksum_path)
        verify_checksum(directory / cls.FILE, checksum_path.read_text(encoding="latin-1"))
        manifest = cls.read_manifest(directory)
        with ThreadPoolExecutor() as executor:
            paths = (directory / name for name in manifest.checksums)
            list(executor.map(verify_checksum, paths, manifest.checksums.values()))
        return manifest


def make_corruption_error(path: Path) -> CorruptSnapshotError:
    return CorruptSnapshotError(
        f"{path}: missing or corrupt; run `medroute index rollback` or `medroute index build`"
    )


def compute_checksums(directory: Path) -> dict[str, str]:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): _hash_file(path) for path in paths}


def compute_digest(checksums: Mapping[str, str]) -> str:
    """Return a 16-character digest that identifies the files in `checksums`."""
    return hashlib.sha256(repr(sorted(checksums.items())).encode()).hexdigest()[:16]


def verify_checksum(path: Path, expected_checksum: str) -> None:
    if not path.is_file() or _hash_file(path) != expected_checksum:
        raise make_corruption_error(path)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
