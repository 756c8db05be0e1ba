"""The store interface: a revisioned map from entry names to opaque bytes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

HEADER_ENTRY = "header"
PAGE_SIZE = 2000
"""The most entries in one bulk read or write, so that no command reaches the store's timeout."""


@dataclass(frozen=True)
class ChangeSet:
    run_id: str = ""
    """Changes after any event that may have lost writes, such as a restart."""
    revision: int = 0
    """Increases with each write."""
    entries: Mapping[str, bytes] = field(default_factory=dict)


class Store(ABC):
    """Thread-safe and process-safe. A failure raises `StoreError`."""

    name: str
    """The store's path or URL, without the password."""

    @abstractmethod
    def read_changes(self, since_revision: int) -> ChangeSet:
        """Return the entries written after `since_revision`, plus the header if it exists."""

    @abstractmethod
    def compare_and_set(
        self, entries: Mapping[str, bytes], expected: Mapping[str, bytes | None]
    ) -> bool:
        """Write `entries` atomically and durably, unless a stored entry differs from `expected`."""

    @abstractmethod
    def purge_deleted_data(self) -> None:
        """Remove overwritten values from the store's files."""
