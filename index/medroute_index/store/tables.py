"""The store's tables and record types. Feedback, cases and live consultations contain text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from medroute_core.schemas.api import MatchVerdict, UrgentReason
from medroute_core.schemas.records import Doctor
from medroute_core.schemas.stored import Erasure, StoredRecord

Role = Literal["monitor", "backend", "staff", "admin"]
"""Each role includes the permissions of the roles before it."""
BuildOutcome = Literal["running", "published", "refused", "failed"]

CaseOutcome = Literal["answered", "settled", "closed"]

SINGLETON_KEY = ""
"""The key of a single-record table."""


class Publication(StoredRecord):
    version: str
    built_at: datetime
    model: str
    """A digest of the model's files."""
    doctors: int
    """The number of doctors that can be recommended."""
    questions: int
    """The number of distinct, searchable answered questions."""
    consultations: int
    skipped_rows: int
    """The number of invalid rows in the export."""
    newest_consultation: datetime | None
    export: str | None = None
    """A digest of the export's rows. None in format 1."""


class Publications(StoredRecord):
    active: str | None = None
    kept: tuple[Publication, ...] = ()
    """The retained publications, newest first."""
    rolled_back: frozenset[str] = frozenset()
    rolled_back_models: frozenset[str] = frozenset()
    rolled_back_exports: frozenset[str] = frozenset()

    @property
    def active_publication(self) -> Publication | None:
        return next((item for item in self.kept if item.version == self.active), None)

    @property
    def versions(self) -> list[str]:
        return [publication.version for publication in self.kept]

    @property
    def fallback_versions(self) -> list[str]:
        """The versions before the active one that were not rolled back, newest first."""
        earlier = self.versions[self.versions.index(self.active) + 1 :] if self.active else []
        return [version for version in earlier if version not in self.rolled_back]


class Removals(StoredRecord):
    """What a retained snapshot has and a later export has removed."""

    doctor_ids: frozenset[str] = frozenset()
    consultation_ids: frozenset[str] = frozenset()


class Build(StoredRecord):
    outcome: BuildOutcome
    at: datetime
    reason: str | None = None
    """Why the build was refused or failed."""


class BuildLease(StoredRecord):
    """A running build renews it, so that a killed build is noticed."""

    builder: str
    """The host name and the home."""
    renewed_at: datetime


class Event(StoredRecord):
    at: datetime


class Availability(StoredRecord):
    away: bool = False
    away_until: datetime | None = None
    capacity: int | None = None
    open_cases: int = 0


class Embedding(StoredRecord):
    text: str
    """A digest of the description that was encoded."""
    vector: bytes


class EmbeddingKey(NamedTuple):
    """The key of an `EMBEDDINGS` or `LIVE_VECTORS` record: "model_digest/owner_id"."""

    model_digest: str
    owner_id: str

    @classmethod
    def from_string(cls, key: str) -> Self:
        """Split `key` at its first slash, because `owner_id` may contain slashes."""
        model_digest, _, owner_id = key.partition("/")
        return cls(model_digest, owner_id)

    def __str__(self) -> str:
        return f"{self.model_digest}/{self.owner_id}"


class Feedback(StoredRecord):
    kind: Literal["same", "different", "chosen"]
    recorded_at: datetime
    query: str
    """The query text, with personal data masked."""
    asked: bytes
    """The query's fingerprint."""
    doctor_id: str | None = None
    consultation_id: str | None = None
    question: str | None = None
    """The consultation's question, which later exports may lack."""
    matched: bytes | None = None
    """The fingerprint of `question`."""
    masked: bytes | None = None
    """The fingerprint of `query`. None in the records of release 0.1.0."""


class Verdict(StoredRecord):
    same: bool


class Retirement(StoredRecord):
    retired_at: datetime


class ApiKey(StoredRecord):
    id: str
    name: str
    role: Role
    sha256: str
    created_at: datetime
    revoked_at: datetime | None = None
    is_initial: bool = False
    """Created by the first `serve`. Unlike other keys, it does not make keys mandatory."""


class Heartbeat(StoredRecord):
    version: str
    device: str
    at: datetime


class LiveConsultation(StoredRecord):
    """A consultation that was added through the API. Its text is masked."""

    question: str
    answer: str
    doctor_id: str | None
    category: str | None
    asked_at: datetime
    written_at: datetime
    wording: bytes
    """The fingerprint of the unmasked question."""
    text_key: bytes
    """The `hash_question` digest of the unmasked question."""
    is_self_contained: bool
    is_mask_certain: bool
    exported_at: datetime | None = None
    """The build time of the first snapshot with this id. Only older ones serve this record."""


class LiveVectors(StoredRecord):
    """A live consultation's question in float16. A vector is empty if the model lacks its task."""

    text_key: bytes
    matching: bytes
    routing: bytes


class Case(StoredRecord):
    created_at: datetime
    query: str | None
    """Masked. None once it has expired, or its question has been erased."""
    fingerprints: tuple[bytes, ...]
    """Those of the unmasked and of the masked query."""
    vector: bytes | None
    """The query in int8, in the space of the encoder `vector_space`. It is dropped with `query`."""
    vector_space: str | None
    department: str | None
    urgent_reason: UrgentReason | None
    needs_triage: bool
    verdict: MatchVerdict | None
    consultation_id: str | None
    doctor_id: str | None = None
    assigned_at: datetime | None = None
    first_assigned_at: datetime | None = None
    passed_doctor_ids: tuple[str, ...] = ()
    """The doctors who declined the case, or let it time out."""
    outcome: CaseOutcome | None = None
    closed_at: datetime | None = None

    def without_text(self) -> Self:
        return self.model_copy(update={"query": None, "vector": None, "fingerprints": ()})


class RecordUpdate(NamedTuple):
    name: str
    record: BaseModel | None


@dataclass(frozen=True)
class Table[V: BaseModel]:
    name: str
    record_type: type[V]

    def make_update(self, key: str, record: V | None) -> RecordUpdate:
        """A `record` of None deletes `key`."""
        return RecordUpdate(f"{self.name}/{key}", record)


PUBLICATIONS = Table("publications", Publications)
LAST_BUILD = Table("last_build", Build)
DOCTORS = Table("doctors", Doctor)
"""Doctors added, replaced or removed at runtime. A removed doctor is stored as inactive."""
AVAILABILITIES = Table("duties", Availability)
EMBEDDINGS = Table("embeddings", Embedding)
"""Keyed by `str(EmbeddingKey)`."""
ERASURES = Table("erasures", Erasure)
FEEDBACK = Table("feedback", Feedback)
VERDICTS = Table("verdicts", Verdict)
"""Keyed by feedback id. A verdict is the only part of the feedback that a query reads."""
RETIREMENTS = Table("retirements", Retirement)
KEYS = Table("keys", ApiKey)
REPLICAS = Table("replicas", Heartbeat)
REMOVALS = Table("removals", Removals)
"""Keyed by snapshot version."""
BUILD_LEASE = Table("build_lease", BuildLease)
LAST_BACKUP = Table("last_backup", Event)
RESTORE_GAP = Table("restore_gap", Event)
"""The time of a restored backup, after which erasures may have been lost."""
LIVE_CONSULTATIONS = Table("consultations", LiveConsultation)
LIVE_VECTORS = Table("consultation_vectors", LiveVectors)
OPEN_CASES = Table("open_cases", Case)
CLOSED_CASES = Table("closed_cases", Case)
CASE_ERASURES = Table("case_erasures", Event)
ASSIGNMENTS = Table("assignments", Event)
"""Each doctor's last assignment. Two concurrent ones conflict on it, which enforces capacity."""

_ALL_TABLES: list[Table[Any]] = [
    *(PUBLICATIONS, LAST_BUILD, DOCTORS, AVAILABILITIES, EMBEDDINGS, ERASURES, KEYS, REPLICAS),
    *(FEEDBACK, VERDICTS, RETIREMENTS, REMOVALS, BUILD_LEASE, LAST_BACKUP, RESTORE_GAP),
    *(LIVE_CONSULTATIONS, LIVE_VECTORS, OPEN_CASES, CLOSED_CASES, CASE_ERASURES, ASSIGNMENTS),
]
TABLES = {table.name: table for table in _ALL_TABLES}
_EMPTY_TABLE: Mapping[str, Any] = {}


@dataclass(frozen=True)
class StoreState:
    """The store at one moment. A table that a later state leaves unchanged is the same object."""

    identity: str | None = None
    """None while the store is empty."""
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __getitem__[V: BaseModel](self, table: Table[V]) -> Mapping[str, V]:
        return self.tables.get(table.name, _EMPTY_TABLE)

    def differs_from(self, other: StoreState, *tables: Table[Any]) -> bool:
        return any(self[table] is not other[table] for table in tables)

    def with_changes(self, changes: Mapping[str, Mapping[str, Any]]) -> StoreState:
        """Return a copy with `changes[table_name][key]` applied. A None record deletes its key."""
        tables = dict(self.tables)
        for name, records in changes.items():
            tables[name] = table = {**tables.get(name, _EMPTY_TABLE), **records}
            for key in [key for key, record in records.items() if record is None]:
                del table[key]
        return StoreState(self.identity, tables)

    @property
    def publications(self) -> Publications:
        return self[PUBLICATIONS].get(SINGLETON_KEY, Publications())
