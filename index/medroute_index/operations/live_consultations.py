"""Adds or replaces a consultation without a build."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from medroute_core.errors import ConflictError
from medroute_core.matching.context_checks import is_self_contained
from medroute_core.schemas.api import Query
from medroute_core.schemas.records import NOT_BLANK, NOT_BLANK_SCHEMA, Consultation, RequestId
from medroute_core.text.greetings import compute_fingerprint
from medroute_core.text.markup import to_plain_text
from medroute_core.text.normalization import hash_question, normalize_text
from medroute_index.query.context import QueryContext
from medroute_index.query.live_archive import encode_consultation
from medroute_index.store.doctors import Label, parse_iso_datetime
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.live import MAX_LIVE_CONSULTATIONS, is_live_consultation_erased
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    LIVE_CONSULTATIONS,
    LIVE_VECTORS,
    EmbeddingKey,
    LiveConsultation,
    RecordUpdate,
    StoreState,
)

MAX_ANSWER_CHARACTERS = 20_000


class NewConsultation(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [
                {
                    "question": "Can I swim with grommets?",
                    "answer": "Usually, at the surface. Avoid diving.",
                    "doctor_id": "d13",
                }
            ]
        },
    )

    question: Query
    answer: Annotated[
        str,
        Field(max_length=MAX_ANSWER_CHARACTERS),
        AfterValidator(to_plain_text),
        NOT_BLANK,
        NOT_BLANK_SCHEMA,
    ]
    doctor_id: RequestId | None = None
    category: Label | None = None
    asked_at: Annotated[datetime | None, BeforeValidator(parse_iso_datetime)] = Field(
        default=None, description="By default, now. A time with no offset is in UTC."
    )


def put_consultation(
    state_cache: StateCache, context: QueryContext, consultation_id: str, body: NewConsultation
) -> bool:
    """Return whether the id is new."""
    source = Consultation(consultation_id=consultation_id, **dict(body))
    question, answer = context.manifest.masker.mask_texts([source.question, source.answer])
    now = datetime.now(UTC)
    consultation = LiveConsultation(
        question=question.text,
        answer=answer.text,
        doctor_id=source.doctor_id,
        category=normalize_text(source.category or "") or None,
        asked_at=source.asked_at or now,
        written_at=now,
        wording=compute_fingerprint(source.question),
        text_key=hash_question(source.question),
        is_self_contained=is_self_contained(source),
        is_mask_certain=question.is_certain,
    )
    vectors = encode_consultation(context.loaded, consultation)
    entry, is_new = context.archive.catalogue.find_entry(consultation_id), False

    def make_updates(state: StoreState) -> list[RecordUpdate]:
        nonlocal is_new
        if consultation_id in context.archive.erased_ids or is_live_consultation_erased(
            consultation_id, consultation, load_erasure_filter(state)
        ):
            raise ConflictError("this consultation has been erased, so it is not stored")
        is_live = consultation_id in state[LIVE_CONSULTATIONS]
        if not is_live and len(state[LIVE_CONSULTATIONS]) >= MAX_LIVE_CONSULTATIONS:
            raise ConflictError(
                f"the store is at its limit of {MAX_LIVE_CONSULTATIONS} live consultations; "
                "build the index from an export that contains them"
            )
        is_new = not is_live and entry is None
        vectors_key = str(EmbeddingKey(context.manifest.model, consultation_id))
        return [
            LIVE_CONSULTATIONS.make_update(consultation_id, consultation),
            LIVE_VECTORS.make_update(vectors_key, vectors),
        ]

    state_cache.update_state(make_updates)
    return is_new
