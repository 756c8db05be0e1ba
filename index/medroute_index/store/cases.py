"""The state transitions of a case, and its expiry."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from medroute_core.errors import NotFoundError
from medroute_index.settings import Settings
from medroute_index.store.tables import (
    ASSIGNMENTS,
    CASE_ERASURES,
    CLOSED_CASES,
    OPEN_CASES,
    Case,
    CaseOutcome,
    Event,
    RecordUpdate,
    StoreState,
)

CaseStatus = Literal["waiting", "assigned", "closed"]

MAX_OPEN_CASES = 50_000
CASE_TEXT_RETENTION = timedelta(days=30)
CASE_RETENTION = timedelta(days=400)
"""These two run from the time at which a case closes."""


def find_case(state: StoreState, case_id: str) -> Case | None:
    if case_id in state[CASE_ERASURES]:
        return None
    return state[CLOSED_CASES].get(case_id) or state[OPEN_CASES].get(case_id)


def require_case(state: StoreState, case_id: str) -> Case:
    if case := find_case(state, case_id):
        return case
    raise NotFoundError("no case has this case_id")


def get_case_status(case: Case) -> CaseStatus:
    return "closed" if case.outcome else "assigned" if case.doctor_id else "waiting"


def assign_case(case: Case, doctor_id: str) -> Case:
    now = datetime.now(UTC)
    times = {"assigned_at": now, "first_assigned_at": case.first_assigned_at or now}
    return case.model_copy(update={"doctor_id": doctor_id, **times})


def unassign_case(case: Case, *, is_passed: bool) -> Case:
    """With `is_passed`, the case is not offered to its current doctor again."""
    passed_ids = case.passed_doctor_ids
    if is_passed and case.doctor_id:
        passed_ids = (*passed_ids, case.doctor_id)
    update = {"doctor_id": None, "assigned_at": None, "passed_doctor_ids": passed_ids}
    return case.model_copy(update=update)


def close_case(case: Case, outcome: CaseOutcome) -> Case:
    return case.model_copy(update={"outcome": outcome, "closed_at": datetime.now(UTC)})


def iter_case_updates(case_id: str, previous: Case | None, case: Case) -> Iterator[RecordUpdate]:
    """Yield the updates that replace `previous` with `case`."""
    if case == previous:
        return
    # Every write touches the open table's entry, so that concurrent writes to a case conflict.
    yield OPEN_CASES.make_update(case_id, None if case.outcome else case)
    if case.outcome:
        yield CLOSED_CASES.make_update(case_id, case)
    elif case.doctor_id and case.doctor_id != (previous and previous.doctor_id):
        yield ASSIGNMENTS.make_update(case.doctor_id, Event(at=datetime.now(UTC)))


def iter_case_expiries(settings: Settings, state: StoreState) -> Iterator[RecordUpdate]:
    """Return timed-out cases to the queue, and drop old closed cases and their text."""
    now, timeout = datetime.now(UTC), timedelta(hours=settings.case_timeout_hours)
    for case_id, case in state[OPEN_CASES].items():
        if case.assigned_at and case.assigned_at + timeout <= now:
            yield OPEN_CASES.make_update(case_id, unassign_case(case, is_passed=True))
    for case_id, case in state[CLOSED_CASES].items():
        age = now - (case.closed_at or now)
        if age >= CASE_RETENTION:
            yield CLOSED_CASES.make_update(case_id, None)
        elif age >= CASE_TEXT_RETENTION and case.query is not None:
            yield CLOSED_CASES.make_update(case_id, case.without_text())
