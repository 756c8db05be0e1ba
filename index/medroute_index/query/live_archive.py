"""The consultations added through the API, searchable beside a snapshot's."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from medroute_core.routing.histories import MAX_HISTORY_CONSULTATIONS
from medroute_core.schemas.api import Evidence
from medroute_core.system.arrays import BoolArray, FloatArray, IntArray
from medroute_index.query.loaded_snapshot import LoadedSnapshot
from medroute_index.snapshots.archive import ArchiveRecord
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.live import is_live_consultation_erased
from medroute_index.store.tables import (
    LIVE_CONSULTATIONS,
    LIVE_VECTORS,
    EmbeddingKey,
    LiveConsultation,
    LiveVectors,
    StoreState,
)

_VECTOR_DTYPE = "<f2"
_SHORTLIST_SIZE = 200


class LiveEntry(NamedTuple):
    consultation_id: str
    consultation: LiveConsultation
    vectors: LiveVectors
    sign_bits: bytes

    @property
    def matching_vector(self) -> FloatArray:
        return np.frombuffer(self.vectors.matching, _VECTOR_DTYPE).astype(np.float32)

    @property
    def record(self) -> ArchiveRecord:
        fields = ("question", "answer", "doctor_id", "asked_at", "is_mask_certain")
        values = {name: getattr(self.consultation, name) for name in fields}
        return ArchiveRecord(consultation_id=self.consultation_id, **values)


def encode_consultation(loaded: LoadedSnapshot, consultation: LiveConsultation) -> LiveVectors:
    matching: FloatArray = np.empty(0, np.float32)
    routing = matching
    if loaded.matcher:
        matching = loaded.matcher.model.encode_question(consultation.question)
    if loaded.recommender:
        routing = loaded.recommender.model.encoder.encode_text(consultation.question).vector
    return LiveVectors(
        text_key=consultation.text_key,
        matching=matching.astype(_VECTOR_DTYPE).tobytes(),
        routing=routing.astype(_VECTOR_DTYPE).tobytes(),
    )


def _stack_vectors(buffers: Sequence[bytes]) -> FloatArray:
    vectors = np.frombuffer(b"".join(buffers), _VECTOR_DTYPE)
    return vectors.reshape(len(buffers), -1).astype(np.float32)


class LiveArchive:
    """Immutable: `with_state` returns a new archive, which shares the unchanged entries."""

    entries: Mapping[str, LiveEntry]

    def __init__(self, loaded: LoadedSnapshot, entries: Mapping[str, LiveEntry]) -> None:
        self._loaded, self.entries = loaded, entries
        self._entry_list = list(entries.values())
        self._evidence_vectors: dict[str, FloatArray] = {}

    def with_state(self, state: StoreState) -> Self:
        erasure_filter, built_at = load_erasure_filter(state), self._loaded.manifest.built_at
        entries = {}
        for key, consultation in state[LIVE_CONSULTATIONS].items():
            if consultation.exported_at and consultation.exported_at <= built_at:
                continue
            if not is_live_consultation_erased(key, consultation, erasure_filter):
                entry = self.entries.get(key)
                is_current = entry is not None and entry.consultation is consultation
                entries[key] = entry if entry and is_current else self._load_entry(state, key)
        return type(self)(self._loaded, entries)

    def list_copies(self, fingerprint: bytes, excluded_ids: Container[str]) -> list[LiveEntry]:
        """Return the answers to one question, newest first."""
        rows = np.flatnonzero(self._fingerprints == int.from_bytes(fingerprint[:8], "little"))
        entries = (self._entry_list[row] for row in rows)
        copies = [entry for entry in entries if entry.consultation_id not in excluded_ids]
        return sorted(copies, key=lambda entry: entry.consultation.written_at, reverse=True)

    def search_nearest(
        self, vector: FloatArray, count: int, category: str | None, excluded_ids: Collection[str]
    ) -> list[LiveEntry]:
        """Shortlist by the Hamming distance of the vectors' signs, then rank exactly."""
        if not self.entries:
            return []
        query_bits = np.frombuffer(self._compute_sign_bits(vector), np.uint64)
        distances = np.bitwise_count(self._sign_bits ^ query_bits[:, None]).sum(0, np.uint16)
        rows: IntArray = np.arange(len(distances))
        if category is not None:
            rows = rows[self._get_category_mask(category)]
        if len(rows) > (size := _SHORTLIST_SIZE + count + len(excluded_ids)):
            rows = rows[distances[rows].argpartition(size)[:size]]
        entries = [self._entry_list[row] for row in rows.tolist()]
        if not (entries := [entry for entry in entries if entry[0] not in excluded_ids]):
            return []
        similarities = _stack_vectors([entry.vectors.matching for entry in entries]) @ vector
        return [entries[index] for index in np.argsort(-similarities)[:count]]

    def find_evidence(self, doctor_id: str, vector: FloatArray, count: int) -> list[Evidence]:
        if not (entries := self._entries_by_doctor.get(doctor_id)):
            return []
        if (vectors := self._evidence_vectors.get(doctor_id)) is None:
            vectors = _stack_vectors([entry.vectors.routing for entry in entries])
            self._evidence_vectors[doctor_id] = vectors
        similarities = vectors @ vector
        return [
            Evidence(
                consultation_id=entries[index].consultation_id,
                similarity=round(min(1, similarities.item(index)), 3),
            )
            for index in np.argsort(-similarities)[:count]
        ]

    def _load_entry(self, state: StoreState, consultation_id: str) -> LiveEntry:
        """Encode the question only if the store has no vectors of it for this model."""
        loaded, consultation = self._loaded, state[LIVE_CONSULTATIONS][consultation_id]
        vectors = state[LIVE_VECTORS].get(str(EmbeddingKey(loaded.manifest.model, consultation_id)))
        if (
            vectors is None
            or vectors.text_key != consultation.text_key
            or (loaded.matcher and not vectors.matching)
            or (loaded.recommender and not vectors.routing)
        ):
            vectors = encode_consultation(loaded, consultation)
        sign_bits = self._compute_sign_bits(np.frombuffer(vectors.matching, _VECTOR_DTYPE))
        return LiveEntry(consultation_id, consultation, vectors, sign_bits)

    def _compute_sign_bits(self, vector: FloatArray) -> bytes:
        """Centre the vector first, because some encoders give all texts a common direction."""
        if not (matcher := self._loaded.matcher):
            return b""
        centre = matcher.search_centre
        bits = np.packbits(vector[: len(centre)] > centre).tobytes()
        return bits + bytes(-len(bits) % 8)

    def _get_category_mask(self, category: str) -> BoolArray:
        return np.asarray(self._category_hashes == hash(category))

    @cached_property
    def _category_hashes(self) -> IntArray:
        return np.array([hash(entry.consultation.category) for entry in self._entry_list])

    @cached_property
    def _sign_bits(self) -> IntArray:
        """A column for each entry."""
        words = np.frombuffer(b"".join(entry.sign_bits for entry in self._entry_list), np.uint64)
        return words.reshape(len(self._entry_list), -1).T.copy()

    @cached_property
    def _fingerprints(self) -> IntArray:
        prefixes = b"".join(entry.consultation.wording[:8] for entry in self._entry_list)
        return np.frombuffer(prefixes, "<u8")

    @cached_property
    def _entries_by_doctor(self) -> dict[str | None, list[LiveEntry]]:
        """Each doctor's newest entries, up to the limit of a snapshot's histories."""
        entries_by_doctor = defaultdict(list)
        for entry in sorted(self._entry_list, key=lambda entry: entry.consultation.written_at):
            entries_by_doctor[entry.consultation.doctor_id].append(entry)
        return {
            doctor_id: entries[-MAX_HISTORY_CONSULTATIONS:]
            for doctor_id, entries in entries_by_doctor.items()
        }
