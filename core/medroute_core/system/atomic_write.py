"""Atomic writes of directories and files, durable across a power failure."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from medroute_core.errors import MedrouteError


def is_absent_or_empty(target: Path) -> bool:
    """Return whether a directory can be written at `target` without replacing any file."""
    return not target.exists() or (target.is_dir() and not any(target.iterdir()))


def check_output_directory(
    directory: Path,
    *,
    overwrite: bool,
    is_replaceable: Callable[[Path], bool],
    content_name: str,
    error_type: type[MedrouteError],
) -> None:
    """Raise `error_type` unless `directory` is absent, empty, or may be overwritten.

    `is_replaceable` recognizes an earlier output of the same command, which `content_name`
    describes ("a model"). Any other content is refused, even with `overwrite`.
    """
    if is_absent_or_empty(directory):
        return
    if not is_replaceable(directory):
        raise error_type(
            f"{directory}: contains files other than {content_name}; "
            "choose another output directory"
        )
    if not overwrite:
        raise error_type(
            f"{directory}: already contains {content_name}; pass --overwrite to replace it"
        )


@contextmanager
def write_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield an empty staging directory, which replaces `target` if the block succeeds."""
    target = target.resolve()
    staging_path = _make_temporary_path(target)
    replaced_path = _make_temporary_path(target)
    staging_path.mkdir(parents=True)
    try:
        yield staging_path
        for path in (*staging_path.rglob("*"), staging_path):
            _fsync_path(path)
        if target.exists():
            target.rename(replaced_path)
        staging_path.rename(target)
        _fsync_path(target.parent)
        shutil.rmtree(replaced_path, ignore_errors=True)
    finally:
        shutil.rmtree(staging_path, ignore_errors=True)


@contextmanager
def write_file_atomically(target: Path) -> Iterator[BinaryIO]:
    """Yield a staging file with mode 0600, which replaces `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging_path = _make_temporary_path(target)
    staging_path.touch(0o600)
    try:
        with staging_path.open("wb") as file:
            yield file
        _fsync_path(staging_path)
        staging_path.replace(target)
        _fsync_path(target.parent)
    finally:
        staging_path.unlink(missing_ok=True)


def flush_to_disk(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache."""
    if full_fsync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_fsync)
    else:
        os.fsync(descriptor)


def _make_temporary_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}")


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_to_disk(descriptor)
    finally:
        os.close(descriptor)
