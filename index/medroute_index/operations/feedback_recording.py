"""Records feedback: a verdict on a match, or the doctor chosen for a query."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from medroute_core.errors import ConflictError
from medroute_core.schemas.api import MAX_QUERY_CHARACTERS, Query
from medroute_core.schemas.records import RequestId
from medroute_core.text.greetings import compute_fingerprint
from medroute_index.operations.doctors import require_doctor
from medroute_index.query.context import QueryContext
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.feedback import compute_feedback_id, is_feedback_erased
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    FEEDBACK,
    VERDICTS,
    Feedback,
    RecordUpdate,
    StoreState,
    Verdict,
)

MAX_FEEDBACK_RECORDS = 100_000
"""Bounds memory use, because every process caches the entire store."""
_EXAMPLE_QUERY = "Can I drink coffee with reflux?"


class Judgement(BaseModel):
    """Whether a match is the same question."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"kind": "same", "query": _EXAMPLE_QUERY, "consultation_id": "c042"}]
        },
    )

    kind: Literal["same", "different"]
    query: Query
    consultation_id: RequestId


class Choice(BaseModel):
    """The doctor whom a question was given to."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"kind": "chosen", "query": _EXAMPLE_QUERY, "doctor_id": "d13"}]
        },
    )

    kind: Literal["chosen"]
    query: Query
    doctor_id: RequestId


FeedbackRequest = Annotated[Judgement | Choice, Field(discriminator="kind")]


class Recorded(BaseModel):
    id: str = Field(description="The same for each click on one pair, or one question's doctor.")
    kind: Literal["same", "different", "chosen"]
    recorded_at: datetime


def record_feedback(
    state_cache: StateCache, context: QueryContext, request: Judgement | Choice
) -> tuple[Recorded, bool]:
    """Return the record, and whether it is new.

    An identical request writes nothing. Another `kind` or `doctor_id` replaces the record.
    """
    feedback = _build_feedback(context, request)
    feedback_id = compute_feedback_id(context.state, feedback.asked, feedback.matched)
    is_new = False

    def make_updates(state: StoreState) -> list[RecordUpdate]:
        nonlocal is_new
        previous = state[FEEDBACK].get(feedback_id)
        is_new = previous is None
        if is_feedback_erased(feedback, load_erasure_filter(state)):
            raise ConflictError("this question has been erased, so feedback on it is not stored")
        if previous and (previous.kind, previous.doctor_id) == (feedback.kind, feedback.doctor_id):
            return []
        has_capacity = not is_new or len(state[FEEDBACK]) < MAX_FEEDBACK_RECORDS
        if not has_capacity and isinstance(request, Choice):
            raise ConflictError(
                f"the store is at its limit of {MAX_FEEDBACK_RECORDS} feedback records; "
                "export them, then run `medroute feedback erase --before DATE`"
            )
        # At the limit a verdict still takes effect, but its text is not kept for training.
        updates = [FEEDBACK.make_update(feedback_id, feedback)] if has_capacity else []
        if isinstance(request, Judgement):
            updates.append(VERDICTS.make_update(feedback_id, Verdict(same=request.kind == "same")))
        return updates

    stored = state_cache.update_state(make_updates)[FEEDBACK].get(feedback_id, feedback)
    return Recorded(id=feedback_id, kind=stored.kind, recorded_at=stored.recorded_at), is_new


def _build_feedback(context: QueryContext, request: Judgement | Choice) -> Feedback:
    masked_query = context.manifest.masker.mask_text(request.query)
    feedback = Feedback(
        kind=request.kind,
        recorded_at=datetime.now(UTC),
        query=masked_query,
        masked=compute_fingerprint(masked_query),
        asked=compute_fingerprint(request.query),
    )
    if isinstance(request, Choice):
        require_doctor(context, context.state, request.doctor_id)
        return feedback.model_copy(update={"doctor_id": request.doctor_id})
    consultation = context.get_consultation(request.consultation_id)
    return feedback.model_copy(
        update={
            "consultation_id": consultation.consultation_id,
            "question": consultation.question[:MAX_QUERY_CHARACTERS],
            "matched": context.find_fingerprint(request.consultation_id),
        }
    )
