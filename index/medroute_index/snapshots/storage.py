"""The base class of local and remote snapshot storage, with the erasure loop."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

from medroute_core.errors import SnapshotError
from medroute_core.privacy.erasure_filter import ErasureFilter


class ErasureResult(NamedTuple):
    changed: bool
    """Whether any text was overwritten."""
    is_final: bool
    """Whether the snapshot can be skipped until the erasure filter changes."""


class SnapshotStorage(ABC):
    def __init__(self) -> None:
        self._applied_filters: dict[Hashable, ErasureFilter] = {}

    def apply_erasures(self, erasure_filter: ErasureFilter) -> bool:
        """Overwrite the erased texts in every snapshot, including incomplete ones.

        Returns whether any text was overwritten. A failure in one snapshot does not stop the
        loop: all failures are raised at the end, in one SnapshotError.
        """
        changed = False
        failure_messages: list[str] = []
        applied_filters: dict[Hashable, ErasureFilter] = {}
        for name in self._list_snapshot_names() if erasure_filter.by_id else ():
            try:
                cache_key = self._get_cache_key(name)
                if self._applied_filters.get(cache_key) != erasure_filter:
                    result = self._erase_snapshot_texts(name, erasure_filter)
                    changed |= result.changed
                    if not result.is_final:
                        continue
                applied_filters[cache_key] = erasure_filter
            except (SnapshotError, OSError) as error:
                if message := self._describe_erasure_failure(name, error):
                    failure_messages.append(message)
        self._applied_filters = applied_filters
        if failure_messages:
            raise SnapshotError("; ".join(failure_messages))
        return changed

    def _get_cache_key(self, name: str) -> Hashable:
        """Return the key under which the filter applied to snapshot `name` is cached."""
        return name

    @abstractmethod
    def _list_snapshot_names(self) -> list[str]:
        """Return the directory names of complete and incomplete snapshots, newest first."""

    @abstractmethod
    def _erase_snapshot_texts(self, name: str, erasure_filter: ErasureFilter) -> ErasureResult:
        """Overwrite the texts in snapshot `name` that `erasure_filter` covers."""

    @abstractmethod
    def _describe_erasure_failure(self, name: str, error: Exception) -> str | None:
        """Return the error message, or None if `error` left no erased text in the storage."""
