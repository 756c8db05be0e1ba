"""The doctors of a snapshot, merged with the live changes in one store state."""

import copy
from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Self

import numpy as np

from medroute_core.routing.model import RoutingModel
from medroute_core.routing.recommender import Recommender
from medroute_core.schemas.records import Doctor
from medroute_core.system.arrays import BoolArray
from medroute_index.query.eligibility import Eligibility
from medroute_index.query.loaded_snapshot import LoadedSnapshot
from medroute_index.snapshots.archive import Archive
from medroute_index.store.doctors import DoctorStatus, Workloads, merge_doctors
from medroute_index.store.tables import (
    AVAILABILITIES,
    DOCTORS,
    EMBEDDINGS,
    OPEN_CASES,
    REMOVALS,
    Embedding,
    EmbeddingKey,
    Removals,
    StoreState,
)

_VECTOR_DTYPE = "<f4"


class DoctorDirectory:
    """Immutable: `with_state` returns a new directory."""

    def __init__(self, loaded: LoadedSnapshot, state: StoreState, archive: Archive) -> None:
        self._snapshot_doctors = loaded.snapshot.exported_doctors
        self._version = loaded.manifest.version
        self._default_capacity = loaded.settings.default_capacity
        self._workloads = self.get_workloads(state)
        self._model_digest = loaded.manifest.model
        self._state = state
        self.doctors: Mapping[str, Doctor] = self._merge_doctors(state)
        """All doctors by id, including the inactive ones."""
        self.recommender = self._update_recommender(loaded.recommender, archive)
        self._eligibility = self._build_eligibility()

    def with_state(self, state: StoreState, archive: Archive) -> Self:
        """Return the directory for `state`, recomputing only what depends on a changed table."""
        directory = copy.copy(self)
        directory._state = state
        doctors_changed = self._have_doctors_changed(state)
        if doctors_changed:
            directory.doctors = self.get_doctors_for_state(state)
            directory.recommender = directory._update_recommender(self.recommender, archive)
        if doctors_changed or state.differs_from(self._state, AVAILABILITIES, OPEN_CASES):
            directory._workloads = self.get_workloads(state)
            directory._eligibility = directory._build_eligibility()
        return directory

    def get_doctors_for_state(self, state: StoreState) -> Mapping[str, Doctor]:
        return self._merge_doctors(state) if self._have_doctors_changed(state) else self.doctors

    def get_workloads(self, state: StoreState) -> Workloads:
        return Workloads(state, self._default_capacity)

    def list_active(self) -> list[DoctorStatus]:
        return [self.get_status(doctor) for doctor in self.doctors.values() if doctor.active]

    def count_eligible(self) -> int:
        return sum(status.eligible for status in self.list_active())

    def get_status(self, doctor: Doctor) -> DoctorStatus:
        return self._workloads.get_status(doctor)

    def get_eligible_mask(
        self, department: str | None = None, excluded_ids: Collection[str] = ()
    ) -> BoolArray:
        """Return one flag per row of the recommender's roster; empty without a recommender."""
        if self._eligibility is None:
            return np.zeros(0, dtype=bool)
        return self._eligibility.get_eligible_mask(department, excluded_ids)

    def get_embedding(self, doctor: Doctor, model: RoutingModel) -> tuple[EmbeddingKey, Embedding]:
        """Return the store key and the embedding of `doctor.description`.

        The description is encoded only if the store has no embedding of it for this model.
        """
        key = EmbeddingKey(self._model_digest, doctor.doctor_id)
        text_digest = sha256(doctor.description.encode()).hexdigest()
        if (stored := self._state[EMBEDDINGS].get(str(key))) and stored.text == text_digest:
            return key, stored
        vector = model.encoder.encode_text(doctor.description).vector * bool(doctor.description)
        return key, Embedding(text=text_digest, vector=vector.astype(_VECTOR_DTYPE).tobytes())

    def _have_doctors_changed(self, state: StoreState) -> bool:
        return state.differs_from(self._state, DOCTORS, REMOVALS)

    def _merge_doctors(self, state: StoreState) -> dict[str, Doctor]:
        removed_ids = state[REMOVALS].get(self._version, Removals()).doctor_ids
        exported_doctors = (
            doctor.model_copy(update={"active": False})
            if doctor.doctor_id in removed_ids
            else doctor
            for doctor in self._snapshot_doctors
        )
        return merge_doctors(exported_doctors, state)

    def _build_eligibility(self) -> Eligibility | None:
        if self.recommender is None:
            return None
        return Eligibility(self.recommender.roster, self.doctors, self._workloads)

    def _update_recommender(
        self, recommender: Recommender | None, archive: Archive
    ) -> Recommender | None:
        """Return `recommender` with the added and changed active doctors in its roster."""
        if recommender is None:
            return None
        model, roster = recommender.model, recommender.roster
        indexed_doctors = set(roster.doctors)
        changed_doctors = [
            doctor
            for doctor in self.doctors.values()
            if doctor.active and doctor not in indexed_doctors
        ]
        if not changed_doctors:
            return recommender
        from medroute_core.routing.roster_update import update_roster  # Slow to import.

        def get_question(consultation_id: str) -> str:
            consultation = archive.find_consultation(consultation_id)
            return consultation.question if consultation else ""

        embeddings = [self.get_embedding(doctor, model)[1] for doctor in changed_doctors]
        vectors = np.stack(
            [np.frombuffer(embedding.vector, _VECTOR_DTYPE) for embedding in embeddings]
        )
        roster = update_roster(roster, changed_doctors, vectors, model.attention, get_question)
        return Recommender(model, roster)
