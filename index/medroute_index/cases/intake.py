"""Judges a new question, and stores it as a case."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from medroute_core.errors import ConflictError
from medroute_core.schemas.api import Recommendation, RecommendRequest, SimilarRequest
from medroute_core.system.arrays import QuantizedVectors
from medroute_core.text.greetings import compute_fingerprint
from medroute_index.cases.assignment import choose_doctor
from medroute_index.cases.schemas import NewCase
from medroute_index.query.context import QueryContext
from medroute_index.store.cases import MAX_OPEN_CASES, assign_case, find_case, iter_case_updates
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import CASE_ERASURES, OPEN_CASES, Case, RecordUpdate, StoreState

_CANDIDATE_COUNT = 50


class Assessment(NamedTuple):
    case: Case
    recommendation: Recommendation


def rank_candidates(
    context: QueryContext, query: str, department: str | None, excluded_ids: Collection[str] = ()
) -> Recommendation:
    request = RecommendRequest.model_construct(
        query=query,
        top_k=_CANDIDATE_COUNT,
        department=department,
        exclude_doctor_ids=list(excluded_ids),
    )
    return context.recommend_doctors(request)


def assess_question(new_case: NewCase, context: QueryContext) -> Assessment:
    """Run the models. It reads no store, so a worker process can run it."""
    recommendation = rank_candidates(context, new_case.query, new_case.department)
    request = SimilarRequest.model_construct(query=new_case.query, top_k=1)
    similar, vector = context.find_similar_with_vector(request)
    best_match = next(iter(similar.matches), None)
    masked_query = context.manifest.masker.mask_text(new_case.query)
    codes = vector_space = None
    if vector is not None and (matcher := context.loaded.matcher):
        search_half = vector[np.newaxis, : matcher.model.search_dimension]
        codes = QuantizedVectors.from_blocks([search_half]).codes.tobytes()
        vector_space = matcher.model.spec.encoder.name
    case = Case(
        created_at=datetime.now(UTC),
        query=masked_query,
        fingerprints=(compute_fingerprint(new_case.query), compute_fingerprint(masked_query)),
        vector=codes,
        vector_space=vector_space,
        department=new_case.department,
        urgent_reason=similar.urgent_reason or recommendation.urgent_reason,
        needs_triage=recommendation.needs_triage,
        verdict=best_match.verdict if best_match else None,
        consultation_id=best_match.consultation_id if best_match else None,
    )
    return Assessment(case, recommendation)


def store_case(
    state_cache: StateCache,
    context: QueryContext,
    case_id: str,
    assessment: Assessment,
    *,
    assign: bool,
) -> tuple[Case, bool]:
    """Return the case, and whether it is new. A repeat can only assign a case that is waiting."""
    case, is_new = assessment.case, False

    def make_updates(state: StoreState) -> Iterator[RecordUpdate]:
        nonlocal case, is_new
        previous = find_case(state, case_id)
        case, is_new = previous or assessment.case, previous is None
        _check_case(state, case_id, previous, assessment.case)
        is_waiting = not (case.doctor_id or case.outcome)
        if assign and is_waiting and not assessment.recommendation.needs_triage:
            doctors = context.directory.get_doctors_for_state(state)
            ranking = [
                candidate
                for candidate in assessment.recommendation.doctors
                if (doctor := doctors.get(candidate.doctor_id)) and doctor.active
            ]
            workloads = context.directory.get_workloads(state)
            if doctor_id := choose_doctor(ranking, workloads, case.passed_doctor_ids):
                case = assign_case(case, doctor_id)
        return iter_case_updates(case_id, previous, case)

    state_cache.update_state(make_updates)
    return case, is_new


def _check_case(state: StoreState, case_id: str, previous: Case | None, case: Case) -> None:
    if case_id in state[CASE_ERASURES]:
        raise ConflictError("this case has been erased, so it is not stored")
    if previous and previous.fingerprints and previous.fingerprints[0] != case.fingerprints[0]:
        raise ConflictError("a case with this case_id has another query")
    if not previous and len(state[OPEN_CASES]) >= MAX_OPEN_CASES:
        raise ConflictError(
            f"the store is at its limit of {MAX_OPEN_CASES} open cases; give some an outcome"
        )
