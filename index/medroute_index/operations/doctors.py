"""Adds, updates and removes doctors in the store, without a rebuild."""

from medroute_core.errors import ConflictError, NotFoundError, QueryError
from medroute_core.schemas.records import Doctor
from medroute_index.query.context import QueryContext
from medroute_index.store.doctors import DutyChange, Profile
from medroute_index.store.etags import require_etag
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import (
    AVAILABILITIES,
    DOCTORS,
    EMBEDDINGS,
    Availability,
    EmbeddingKey,
    RecordUpdate,
    StoreState,
)


def put_doctor(
    state_cache: StateCache, context: QueryContext, doctor_id: str, profile: Profile
) -> tuple[Doctor, bool]:
    """Add or replace a doctor. Returns the doctor, and whether they are new to the roster."""
    doctor = Doctor(doctor_id=doctor_id, **profile.model_dump())
    if (recommender := context.directory.recommender) is None:
        raise ConflictError("this index recommends no doctors; train and build with doctors first")
    exported_doctors = context.loaded.snapshot.exported_doctors
    if any(other.doctor_id == doctor_id and not other.active for other in exported_doctors):
        raise ConflictError("the export marks this doctor as inactive; update the export first")
    if not recommender.model.encoder.tokenizer.tokenize_text(doctor.description).readable:
        raise QueryError("profile: the model's encoder can't read this language")
    embedding_key, embedding = context.directory.get_embedding(doctor, recommender.model)
    previous = context.directory.get_doctors_for_state(state_cache.refresh_state()).get(doctor_id)
    updates = [
        DOCTORS.make_update(doctor_id, doctor),
        EMBEDDINGS.make_update(str(embedding_key), embedding),
    ]
    state_cache.update_state(lambda _: updates)
    return doctor, previous is None or not previous.active


def update_availability(
    state_cache: StateCache,
    context: QueryContext,
    doctor_id: str,
    change: DutyChange,
    if_match: str | None = None,
) -> Doctor:
    def make_updates(state: StoreState) -> list[RecordUpdate]:
        require_active_doctor(context, state, doctor_id)
        availability = state[AVAILABILITIES].get(doctor_id, Availability())
        require_etag(availability, if_match)
        return [AVAILABILITIES.make_update(doctor_id, change.apply_to(availability))]

    return require_active_doctor(context, state_cache.update_state(make_updates), doctor_id)


def remove_doctor(state_cache: StateCache, context: QueryContext, doctor_id: str) -> None:
    def make_updates(state: StoreState) -> list[RecordUpdate]:
        department = require_doctor(context, state, doctor_id).department
        inactive_doctor = Doctor(doctor_id=doctor_id, department=department, active=False)
        embedding_keys = [
            key for key in state[EMBEDDINGS] if EmbeddingKey.from_string(key).owner_id == doctor_id
        ]
        return [
            DOCTORS.make_update(doctor_id, inactive_doctor),
            AVAILABILITIES.make_update(doctor_id, None),
            *(EMBEDDINGS.make_update(key, None) for key in embedding_keys),
        ]

    state_cache.update_state(make_updates)


def require_doctor(context: QueryContext, state: StoreState, doctor_id: str) -> Doctor:
    """Return the doctor, whether active or inactive, or raise NotFoundError."""
    if doctor := context.directory.get_doctors_for_state(state).get(doctor_id):
        return doctor
    raise _make_unknown_doctor_error()


def require_active_doctor(context: QueryContext, state: StoreState, doctor_id: str) -> Doctor:
    if (doctor := require_doctor(context, state, doctor_id)).active:
        return doctor
    raise _make_unknown_doctor_error()


def _make_unknown_doctor_error() -> NotFoundError:
    return NotFoundError("the roster has no doctor with this doctor_id")
