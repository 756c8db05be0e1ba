"""The base class of store records, and the one record that dataset readers need."""

from collections.abc import Collection
from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict


class StoredRecord(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Erasure(StoredRecord):
    erased_at: datetime
    wording: bytes | None
    """The question's `compute_fingerprint` digest. None until the consultation has been read."""
    every_copy: bool
    other_wordings: frozenset[bytes] = frozenset()
    """The fingerprints of its edited and its masked versions."""

    @property
    def fingerprints(self) -> frozenset[bytes]:
        return self.other_wordings | {self.wording} if self.wording else self.other_wordings

    def with_fingerprints(self, fingerprints: Collection[bytes]) -> Self:
        wording = self.wording or next(iter(fingerprints), None)
        other_wordings = self.other_wordings.union(fingerprints) - {wording}
        return self.model_copy(update={"wording": wording, "other_wordings": other_wordings})
