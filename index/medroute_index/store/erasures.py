"""Reads and writes the store's erasure records."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_core.schemas.stored import Erasure
from medroute_index.store.tables import ERASURES, RecordUpdate, StoreState


def make_erasure_update(
    state: StoreState,
    consultation_id: str,
    fingerprints: Collection[bytes] = (),
    *,
    every_copy: bool = False,
) -> RecordUpdate:
    """Merge with any previous erasure of `consultation_id`, so that its scope never shrinks."""
    erasure = state[ERASURES].get(consultation_id) or Erasure(
        erased_at=datetime.now(UTC), wording=None, every_copy=False
    )
    erasure = erasure.model_copy(update={"every_copy": erasure.every_copy or every_copy})
    return ERASURES.make_update(consultation_id, erasure.with_fingerprints(fingerprints))


def load_erasure_filter(state: StoreState) -> ErasureFilter:
    return ErasureFilter(add_id_aliases(state[ERASURES]))


def add_id_aliases[Record](records: Mapping[str, Record]) -> Mapping[str, Record]:
    """Release 0.1.0 joined an id's columns with a line break, where exports now have a colon."""
    aliases = {key.replace("\n", ":"): record for key, record in records.items() if "\n" in key}
    return {**aliases, **records} if aliases else records
