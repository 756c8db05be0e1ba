"""Reassigns, closes and erases a case."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from medroute_core.errors import ConflictError, NotFoundError, QueryError
from medroute_core.schemas.api import RecommendedDoctor
from medroute_index.cases.assignment import choose_doctor
from medroute_index.cases.intake import rank_candidates
from medroute_index.cases.schemas import CaseChange
from medroute_index.query.context import QueryContext
from medroute_index.store import cases
from medroute_index.store.etags import require_etag
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    CASE_ERASURES,
    CLOSED_CASES,
    OPEN_CASES,
    Case,
    Event,
    RecordUpdate,
    StoreState,
)


def change_case(
    state_cache: StateCache,
    context: QueryContext,
    case_id: str,
    change: CaseChange,
    if_match: str | None = None,
) -> Case:
    case = initial_case = cases.require_case(state_cache.refresh_state(), case_id)
    ranking = _rank_next_doctors(context, case) if change.outcome == "declined" else []

    def make_updates(state: StoreState) -> Iterator[RecordUpdate]:
        nonlocal case
        previous = cases.require_case(state, case_id)
        require_etag(previous, if_match)
        if previous.outcome:
            if previous.outcome != change.outcome:
                raise ConflictError(f"the case is already closed, as {previous.outcome}")
            case = previous
        elif change.outcome == "declined":
            if not previous.doctor_id or previous.doctor_id != initial_case.doctor_id:
                raise ConflictError("the case is not assigned, or has just been reassigned")
            case = _offer_to_next_doctor(context, state, previous, ranking)
        elif change.outcome == "settled":
            case = _settle_case(context, previous, change.consultation_id)
        elif change.outcome:
            case = cases.close_case(previous, change.outcome)
        else:
            case = _reassign_case(context, state, previous, change.doctor_id)
        return cases.iter_case_updates(case_id, previous, case)

    state_cache.update_state(make_updates)
    return case


def erase_case(state_cache: StateCache, case_id: str) -> None:
    def make_updates(state: StoreState) -> list[RecordUpdate]:
        if case_id not in state[CASE_ERASURES]:
            cases.require_case(state, case_id)
        return [
            CASE_ERASURES.make_update(case_id, Event(at=datetime.now(UTC))),
            OPEN_CASES.make_update(case_id, None),
            CLOSED_CASES.make_update(case_id, None),
        ]

    state_cache.update_state(make_updates)
    state_cache.store.purge_deleted_data()


def _rank_next_doctors(context: QueryContext, case: Case) -> list[RecommendedDoctor]:
    if case.query is None or case.doctor_id is None:
        return []
    passed_ids = [*case.passed_doctor_ids, case.doctor_id]
    try:
        recommendation = rank_candidates(context, case.query, case.department, passed_ids)
    except QueryError:  # The case's department no longer exists.
        return []
    return [] if recommendation.needs_triage else recommendation.doctors


def _offer_to_next_doctor(
    context: QueryContext, state: StoreState, case: Case, ranking: Sequence[RecommendedDoctor]
) -> Case:
    case = cases.unassign_case(case, is_passed=True)
    workloads = context.directory.get_workloads(state)
    doctor_id = choose_doctor(ranking, workloads, case.passed_doctor_ids)
    return cases.assign_case(case, doctor_id) if doctor_id else case


def _settle_case(context: QueryContext, case: Case, consultation_id: str | None) -> Case:
    if consultation_id:
        if not context.find_consultation(consultation_id):
            raise QueryError("consultation_id: the index has no such consultation")
        case = case.model_copy(update={"consultation_id": consultation_id})
    return cases.close_case(case, "settled")


def _reassign_case(
    context: QueryContext, state: StoreState, case: Case, doctor_id: str | None
) -> Case:
    if doctor_id == case.doctor_id:
        return case
    if doctor_id is None:
        return cases.unassign_case(case, is_passed=False)
    doctor = context.directory.get_doctors_for_state(state).get(doctor_id)
    if not (doctor and doctor.active):
        raise NotFoundError("the roster has no doctor with this doctor_id")
    if not context.directory.get_workloads(state).is_eligible(doctor_id):
        raise ConflictError("the doctor is away or at capacity")
    return cases.assign_case(case, doctor_id)
