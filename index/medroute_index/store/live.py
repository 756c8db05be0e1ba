"""Selects and deletes the store's live consultations."""

from collections.abc import Iterator

from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_index.store.tables import (
    LIVE_CONSULTATIONS,
    LIVE_VECTORS,
    EmbeddingKey,
    LiveConsultation,
    RecordUpdate,
    StoreState,
)

MAX_LIVE_CONSULTATIONS = 50_000
"""Bounds memory use, because every process caches the entire store."""


def is_live_consultation_erased(
    consultation_id: str, consultation: LiveConsultation, erasure_filter: ErasureFilter
) -> bool:
    return (
        consultation_id in erasure_filter.by_id
        or consultation.wording in erasure_filter.every_copy_fingerprints
    )


def iter_live_deletions(state: StoreState, consultation_id: str) -> Iterator[RecordUpdate]:
    for model_digest in {publication.model for publication in state.publications.kept}:
        if (key := str(EmbeddingKey(model_digest, consultation_id))) in state[LIVE_VECTORS]:
            yield LIVE_VECTORS.make_update(key, None)
    yield LIVE_CONSULTATIONS.make_update(consultation_id, None)
