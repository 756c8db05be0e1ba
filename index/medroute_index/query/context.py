"""A loaded snapshot combined with one store state: everything that a query reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from medroute_core.errors import NotFoundError
from medroute_core.inference.encoder import PROBE_TEXT
from medroute_core.routing.roster import EVIDENCE_PER_DOCTOR
from medroute_core.schemas.api import (
    Marked,
    Recommendation,
    RecommendedDoctor,
    RecommendRequest,
    SimilarQuestions,
    SimilarRequest,
)
from medroute_core.screening.screener import Screening
from medroute_core.system.arrays import FloatArray
from medroute_core.system.timing import time_stage
from medroute_core.text.normalization import normalize_text
from medroute_index.query.doctor_directory import DoctorDirectory
from medroute_index.query.live_archive import LiveArchive
from medroute_index.query.loaded_snapshot import LoadedSnapshot
from medroute_index.query.matcher import MatchResult
from medroute_index.query.retrieval import Retriever
from medroute_index.settings import Settings
from medroute_index.snapshots.archive import Archive, ArchiveRecord
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store import tables
from medroute_index.store.erasures import add_id_aliases, load_erasure_filter
from medroute_index.store.feedback import compute_feedback_id
from medroute_index.store.tables import StoreState, Table

_ARCHIVE_TABLES: list[Table[Any]] = [
    tables.ERASURES,
    tables.RETIREMENTS,
    tables.REMOVALS,
    tables.LIVE_CONSULTATIONS,
]
QUERY_TABLES: list[Table[Any]] = [
    *_ARCHIVE_TABLES,
    tables.LIVE_VECTORS,
    tables.VERDICTS,
    tables.DOCTORS,
    tables.AVAILABILITIES,
    tables.EMBEDDINGS,
    tables.OPEN_CASES,
]
"""The store tables that a query depends on."""


@dataclass(frozen=True, eq=False, repr=False)
class QueryContext:
    """Immutable, so a request that holds one cannot mix two snapshots or two store states."""

    loaded: LoadedSnapshot
    directory: DoctorDirectory
    archive: Archive
    live: LiveArchive
    state: StoreState

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, state: StoreState, settings: Settings) -> Self:
        """Load `snapshot`, which the caller keeps open for as long as the context is in use."""
        loaded = LoadedSnapshot(snapshot, settings)
        archive, live = _apply_state(loaded, snapshot.archive, LiveArchive(loaded, {}), state)
        return cls(loaded, DoctorDirectory(loaded, state, archive), archive, live, state)

    @property
    def manifest(self) -> SnapshotManifest:
        return self.loaded.manifest

    def with_state(self, state: StoreState) -> Self:
        """Return the context for `state`, recomputing only what depends on a changed table."""
        archive, live = self.archive, self.live
        if state.differs_from(self.state, *_ARCHIVE_TABLES):
            archive, live = _apply_state(self.loaded, archive, live, state)
        directory = self.directory.with_state(state, archive)
        return replace(self, directory=directory, archive=archive, live=live, state=state)

    def recommend_doctors(self, request: RecommendRequest) -> Recommendation:
        """Return the `request.top_k` eligible doctors for `request.query`, by descending score."""
        doctors: list[RecommendedDoctor] = []
        needs_triage, truncated = True, False
        if recommender := self.directory.recommender:
            mask = self.directory.get_eligible_mask(request.department, request.exclude_doctor_ids)
            selection = recommender.recommend_doctors(request, mask, self.archive.withdrawn_ids)
            doctors, needs_triage = selection.doctors, selection.needs_triage
            truncated = selection.truncated
            for doctor in doctors if self.live.entries else ():
                self._add_live_evidence(doctor, selection.vector)
        with time_stage("screen"):
            mask_text = self.manifest.masker.mask_text
            screening = self.loaded.screener.screen_urgency(request.query, mask_text)
        return Recommendation(
            doctors=doctors,
            needs_triage=needs_triage or screening.is_unreadable,
            urgent=screening.urgent_reason is not None,
            urgent_reason=screening.urgent_reason,
            unreadable=screening.is_unreadable,
            truncated=truncated,
            index_version=self.manifest.version,
        )

    def find_similar(self, request: SimilarRequest) -> SimilarQuestions:
        """Return the `request.top_k` answered questions most similar to `request.query`."""
        return self.find_similar_with_vector(request)[0]

    def find_similar_with_vector(
        self, request: SimilarRequest
    ) -> tuple[SimilarQuestions, FloatArray | None]:
        with time_stage("screen"):
            (masked_query,) = self.manifest.masker.mask_texts([request.query])
            screening = self._screen_query(masked_query.text, request)
        result = MatchResult([], False, None)
        if matcher := self.loaded.matcher:
            category = None if request.category is None else normalize_text(request.category)
            excluded_ids = request.exclude_consultation_ids
            retriever = Retriever(
                self.archive.with_filter(category, excluded_ids),
                self.live,
                category,
                (self.state[tables.RETIREMENTS].keys() & self.live.entries.keys()).union(
                    excluded_ids
                ),
            )
            result = matcher.find_matches(
                request, masked_query, screening.cautions, retriever, self._find_feedback
            )
        is_urgent = screening.urgent_reason is not None
        is_settled = any(match.duplicate for match in result.matches)
        similar_questions = SimilarQuestions(
            matches=result.matches,
            needs_doctor=is_urgent or screening.is_unreadable or not is_settled,
            urgent=is_urgent,
            urgent_reason=screening.urgent_reason,
            unreadable=screening.is_unreadable,
            truncated=result.truncated,
            index_version=self.manifest.version,
        )
        return similar_questions, result.search_vector

    def _screen_query(self, masked_query: str, request: SimilarRequest) -> Screening:
        if request.mode == "verify":
            return self.loaded.screener.screen_query(masked_query)
        # A suggestion is never a duplicate, so it needs no cautions about the query.
        urgency = self.loaded.screener.screen_urgency(masked_query, mask_text=str)
        return Screening(urgency.urgent_reason, urgency.is_unreadable, cautions=[])

    def find_consultation(self, consultation_id: str) -> ArchiveRecord | None:
        if entry := self.live.entries.get(consultation_id):
            return entry.record
        return self.archive.find_consultation(consultation_id)

    def get_consultation(self, consultation_id: str) -> ArchiveRecord:
        if consultation := self.find_consultation(consultation_id):
            return consultation
        raise NotFoundError("the index has no consultation with this consultation_id")

    def find_fingerprint(self, consultation_id: str) -> bytes | None:
        if live_entry := self.live.entries.get(consultation_id):
            return live_entry.consultation.wording
        entry = self.archive.catalogue.find_entry(consultation_id)
        return entry.fingerprint if entry else None

    def list_other_answers(self, consultation_id: str, max_count: int) -> list[ArchiveRecord]:
        """Return the other answers to the same question that are not retired."""
        fingerprint = self.find_fingerprint(consultation_id) or b""

        def iter_answers() -> Iterator[ArchiveRecord]:
            for entry in self.live.list_copies(fingerprint, self.state[tables.RETIREMENTS]):
                yield entry.record
            if (row := self.archive.catalogue.find_question_row(fingerprint)) is not None:
                yield from (record for _, record in self.archive.iter_answers(row))

        others = (record for record in iter_answers() if record.consultation_id != consultation_id)
        return list(islice(others, max_count))

    def warm_up(self) -> None:
        """Run one query of each kind, to initialize the lazily loaded resources."""
        self.recommend_doctors(RecommendRequest(query=PROBE_TEXT))
        self.find_similar(SimilarRequest(query=PROBE_TEXT))

    def _add_live_evidence(self, doctor: RecommendedDoctor, vector: FloatArray) -> None:
        live_evidence = self.live.find_evidence(doctor.doctor_id, vector, EVIDENCE_PER_DOCTOR)
        evidence = sorted([*live_evidence, *doctor.evidence], key=lambda item: -item.similarity)
        doctor.evidence = evidence[:EVIDENCE_PER_DOCTOR]

    def _find_feedback(self, query_fingerprint: bytes, match_fingerprint: bytes) -> Marked | None:
        feedback_id = compute_feedback_id(self.state, query_fingerprint, match_fingerprint)
        if verdict := self.state[tables.VERDICTS].get(feedback_id):
            return Marked(id=feedback_id, kind="same" if verdict.same else "different")
        return None


def _apply_state(
    loaded: LoadedSnapshot, archive: Archive, live: LiveArchive, state: StoreState
) -> tuple[Archive, LiveArchive]:
    """A live consultation replaces the snapshot's consultation with the same id."""
    live = live.with_state(state)
    removals = state[tables.REMOVALS].get(loaded.manifest.version, tables.Removals())
    archive = archive.with_exclusions(
        load_erasure_filter(state),
        removals.consultation_ids.union(live.entries),
        add_id_aliases(state[tables.RETIREMENTS]),
    )
    return archive, live
