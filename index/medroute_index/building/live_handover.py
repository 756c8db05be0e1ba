"""Hands live consultations over to the export that contains them, and to a new model."""

from collections.abc import Container, Iterator
from datetime import datetime
from itertools import batched

from medroute_index.query.context import QueryContext
from medroute_index.snapshots.catalogue import Catalogue
from medroute_index.store.interface import PAGE_SIZE
from medroute_index.store.live import iter_live_deletions
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    LIVE_CONSULTATIONS,
    LIVE_VECTORS,
    EmbeddingKey,
    RecordUpdate,
    StoreState,
)


def iter_handover_updates(
    state: StoreState, catalogue: Catalogue, hidden_ids: Container[str], built_at: datetime
) -> Iterator[RecordUpdate]:
    """Yield the updates that publish together with the snapshot of `catalogue`.

    A record is kept for one more build, for replicas that have not switched and for a rollback.
    """
    active = state.publications.active_publication
    for key, consultation in state[LIVE_CONSULTATIONS].items():
        if consultation.written_at > built_at:  # It is newer than the export.
            continue
        previous_time = consultation.exported_at
        if key in hidden_ids or (active and previous_time and previous_time <= active.built_at):
            yield from iter_live_deletions(state, key)
            continue
        entry = catalogue.find_entry(key)
        exported_at = built_at if entry and entry.question_row is not None else None
        if exported_at != previous_time:
            update = {"exported_at": exported_at}
            yield LIVE_CONSULTATIONS.make_update(key, consultation.model_copy(update=update))


def store_live_vectors(state_cache: StateCache, context: QueryContext) -> None:
    """Store the vectors that `context` had to encode, so that no replica encodes them again."""
    entries = {
        str(EmbeddingKey(context.manifest.model, consultation_id)): entry
        for consultation_id, entry in context.live.entries.items()
    }
    stored = state_cache.state[LIVE_VECTORS]
    new_keys = [key for key, entry in entries.items() if entry.vectors != stored.get(key)]
    for keys in batched(new_keys, PAGE_SIZE, strict=False):

        def make_updates(state: StoreState, keys: tuple[str, ...] = keys) -> list[RecordUpdate]:
            return [
                LIVE_VECTORS.make_update(key, entries[key].vectors)
                for key in keys
                if entries[key].consultation_id in state[LIVE_CONSULTATIONS]
            ]

        state_cache.update_state(make_updates)
