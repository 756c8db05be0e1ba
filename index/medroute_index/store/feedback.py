"""Ids and deletion of the store's feedback records."""

from datetime import UTC, datetime
from hashlib import blake2b

from medroute_core.errors import NotFoundError
from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_core.text.greetings import compute_fingerprint
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import FEEDBACK, VERDICTS, Feedback, RecordUpdate, StoreState


def compute_feedback_id(
    state: StoreState, query_fingerprint: bytes, match_fingerprint: bytes | None
) -> str:
    """Derive the id from the two fingerprints, in either order, so that a repeat is idempotent."""
    content = b"".join(sorted([query_fingerprint, match_fingerprint or b""]))
    digest = blake2b(content, digest_size=12, key=(state.identity or "").encode())
    return f"f{digest.hexdigest()}"


def is_feedback_erased(feedback: Feedback, erasure_filter: ErasureFilter) -> bool:
    """Also checks the query, which may have become a consultation later and been erased."""
    return (
        feedback.consultation_id in erasure_filter.by_id
        or feedback.matched in erasure_filter.every_copy_fingerprints
        or feedback.asked in erasure_filter.all_fingerprints
        or (feedback.masked or compute_fingerprint(feedback.query))
        in erasure_filter.all_fingerprints
    )


def delete_feedback(state_cache: StateCache, feedback_id: str) -> None:
    def make_updates(state: StoreState) -> list[RecordUpdate]:
        if feedback_id not in state[FEEDBACK] and feedback_id not in state[VERDICTS]:
            raise NotFoundError("no feedback has this id")
        return [FEEDBACK.make_update(feedback_id, None), VERDICTS.make_update(feedback_id, None)]

    state_cache.update_state(make_updates)
    state_cache.store.purge_deleted_data()


def delete_feedback_before(state_cache: StateCache, cutoff: datetime) -> int:
    """Return the deleted count. Verdicts remain: they have no text and still block matches."""
    cutoff = cutoff.replace(tzinfo=cutoff.tzinfo or UTC)
    deleted_count = state_cache.update_in_pages(
        lambda state: (
            FEEDBACK.make_update(key, None)
            for key, feedback in state[FEEDBACK].items()
            if feedback.recorded_at < cutoff
        )
    )
    state_cache.store.purge_deleted_data()
    return deleted_count
