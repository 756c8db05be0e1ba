"""Deletes the store's records whose text an erasure covers."""

from collections.abc import Iterator

from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.feedback import is_feedback_erased
from medroute_index.store.live import is_live_consultation_erased, iter_live_deletions
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    CASE_ERASURES,
    CLOSED_CASES,
    ERASURES,
    FEEDBACK,
    LIVE_CONSULTATIONS,
    OPEN_CASES,
    Case,
    RecordUpdate,
    StoreState,
)


def delete_erased_records(state_cache: StateCache) -> int:
    """Delete erased feedback, live consultations and cases, and return the update count."""
    state = state_cache.state
    if len(state[ERASURES]) + len(state[CASE_ERASURES]) == 0:
        return 0
    if update_count := state_cache.update_in_pages(_iter_deletions):
        state_cache.store.purge_deleted_data()
    return update_count


def _iter_deletions(state: StoreState) -> Iterator[RecordUpdate]:
    erasure_filter = load_erasure_filter(state)
    for key, feedback in state[FEEDBACK].items():
        if is_feedback_erased(feedback, erasure_filter):
            yield FEEDBACK.make_update(key, None)
    for key, consultation in state[LIVE_CONSULTATIONS].items():
        if is_live_consultation_erased(key, consultation, erasure_filter):
            yield from iter_live_deletions(state, key)
    for table in (OPEN_CASES, CLOSED_CASES):
        for key, case in state[table].items():
            if key in state[CASE_ERASURES]:
                yield table.make_update(key, None)
            elif _is_case_text_erased(case, erasure_filter):
                yield table.make_update(key, case.without_text())


def _is_case_text_erased(case: Case, erasure_filter: ErasureFilter) -> bool:
    """A later patient may ask the same words, so an erasure covers only the cases before it."""
    erasure_times = erasure_filter.erasure_times
    return any(
        fingerprint in erasure_times and case.created_at <= erasure_times[fingerprint]
        for fingerprint in case.fingerprints
    )
