"""The outcome of the last build, and the lease that shows whether a build is still running."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from medroute_index.store.tables import (
    BUILD_LEASE,
    LAST_BUILD,
    SINGLETON_KEY,
    Build,
    BuildOutcome,
    RecordUpdate,
    StoreState,
)

LEASE_RENEWAL_SECONDS = 15
_LEASE_DURATION = timedelta(seconds=8 * LEASE_RENEWAL_SECONDS)
_MAX_REASON_CHARACTERS = 2000


def make_outcome_update(outcome: BuildOutcome, reason: str | None = None) -> RecordUpdate:
    reason = reason and reason[:_MAX_REASON_CHARACTERS]
    build = Build(outcome=outcome, at=datetime.now(UTC), reason=reason)
    return LAST_BUILD.make_update(SINGLETON_KEY, build)


def is_build_running(state: StoreState) -> bool:
    build = state[LAST_BUILD].get(SINGLETON_KEY)
    return build is not None and build.outcome == "running"


def iter_killed_build_updates(
    state: StoreState, idle_builder: str | None
) -> Iterator[RecordUpdate]:
    """Mark the running build as failed if its lease has expired, or `idle_builder` holds it."""
    if is_build_running(state):
        lease = state[BUILD_LEASE].get(SINGLETON_KEY)
        renewed_at = lease.renewed_at if lease else state[LAST_BUILD][SINGLETON_KEY].at
        is_expired = datetime.now(UTC) - renewed_at > _LEASE_DURATION
        if is_expired or (lease and lease.builder == idle_builder):
            reason = "the build's process was killed; was it out of memory?"
            yield make_outcome_update("failed", reason)
