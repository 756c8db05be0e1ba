"""Advisory directory locks (`flock`), which the kernel releases when a process exits."""

import fcntl
import os
import weakref
from pathlib import Path
from typing import Self


class DirectoryLock:
    """A lock on a directory's inode, so it survives a rename.

    Call `release`, or use it as a context manager. As a safeguard, a lock that is never released
    closes its descriptor when it is garbage-collected.
    """

    def __init__(self, directory: Path, operation: int) -> None:
        descriptor = os.open(directory, os.O_RDONLY)
        self._close_descriptor = weakref.finalize(self, os.close, descriptor)
        try:
            fcntl.flock(descriptor, operation)
        except OSError:
            self.release_lock()
            raise

    @classmethod
    def acquire_shared(cls, directory: Path) -> Self:
        return cls(directory, fcntl.LOCK_SH)

    @classmethod
    def acquire_exclusive(cls, directory: Path) -> Self:
        return cls(directory, fcntl.LOCK_EX)

    @classmethod
    def try_acquire_exclusive(cls, directory: Path) -> Self | None:
        """Return None, without blocking, if `directory` is locked or does not exist."""
        try:
            return cls(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, FileNotFoundError:
            return None

    def release_lock(self) -> None:
        """Release the lock. Further calls have no effect."""
        self._close_descriptor()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release_lock()
