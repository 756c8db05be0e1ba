"""Retires an outdated answer, which excludes it from matches. Unlike erasure, it is reversible."""

from datetime import UTC, datetime

from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import RETIREMENTS, RecordUpdate, Retirement, StoreState


def set_retired(state_cache: StateCache, consultation_id: str, *, retired: bool) -> None:
    def make_updates(state: StoreState) -> list[RecordUpdate]:
        keys = {consultation_id, consultation_id.replace(":", "\n")} & state[RETIREMENTS].keys()
        if not retired:  # `add_id_aliases` explains the second key.
            return [RETIREMENTS.make_update(key, None) for key in keys]
        retirement = Retirement(retired_at=datetime.now(UTC))
        return [] if keys else [RETIREMENTS.make_update(consultation_id, retirement)]

    state_cache.update_state(make_updates)
