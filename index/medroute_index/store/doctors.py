"""Runtime changes to doctors, and how they merge with the exported doctors."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from medroute_core.schemas.records import NOT_BLANK, NOT_BLANK_SCHEMA, Doctor
from medroute_index.store.etags import compute_etag
from medroute_index.store.tables import (
    AVAILABILITIES,
    DOCTORS,
    OPEN_CASES,
    Availability,
    StoreState,
)

MAX_PROFILE_CHARACTERS = 10_000
_DEFAULT_AVAILABILITY = Availability()
Count = Annotated[int, Field(ge=0, le=1_000_000, strict=True)]
Label = Annotated[str, Field(max_length=200), NOT_BLANK, NOT_BLANK_SCHEMA]


def parse_iso_datetime(value: object) -> object:
    # Pydantic's own parser would read 20240105 as seconds since 1970.
    try:
        return datetime.fromisoformat(str(value).strip()) if value is not None else None
    except ValueError:
        raise ValueError("is not an ISO time, such as 2027-03-01T08:00Z") from None


class Profile(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"profile": "Migraine", "department": "Neurology"}]},
    )

    profile: Annotated[str, Field(max_length=MAX_PROFILE_CHARACTERS), NOT_BLANK, NOT_BLANK_SCHEMA]
    department: Label | None = None
    name: Label | None = None


class DutyChange(BaseModel):
    """A partial update: omitted fields keep their values."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"open_cases": 3}]})

    available: bool = Field(default=True, strict=True)
    away_until: Annotated[AwareDatetime | None, BeforeValidator(parse_iso_datetime)] = Field(
        default=None, description="The end of the absence. It implies `available: false`."
    )
    capacity: Count | None = Field(default=None, description="null for the default capacity.")
    open_cases: Count = 0

    @field_validator("away_until")
    @classmethod
    def _require_future_time(cls, away_until: datetime | None) -> datetime | None:
        if away_until and away_until <= datetime.now(UTC):
            raise ValueError("is in the past")
        return away_until

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.away_until and self.available and "available" in self.model_fields_set:
            raise ValueError("away_until requires available: false")
        return self

    def apply_to(self, availability: Availability) -> Availability:
        updates = self.model_dump(include={"capacity", "open_cases"}, exclude_unset=True)
        if "available" in self.model_fields_set or self.away_until:
            away = bool(self.away_until) or not self.available
            updates |= {"away": away, "away_until": self.away_until}
        elif "away_until" in self.model_fields_set:
            updates |= {"away": is_away(availability), "away_until": None}
        return availability.model_copy(update=updates)


class DoctorStatus(BaseModel):
    doctor_id: str
    name: str | None
    department: str | None
    profile: str
    available: bool
    away_until: datetime | None
    capacity: int | None
    open_cases: int = Field(description="The count that the forum maintains through PATCH.")
    assigned_cases: int = Field(description="The open cases assigned through /cases.")
    eligible: bool = Field(description="Neither away nor at capacity, counting both kinds of case.")
    etag: str = Field(description="For If-Match on a PATCH.")


class Workloads:
    """Each doctor's availability, load and capacity in one store state."""

    def __init__(self, state: StoreState, default_capacity: int | None) -> None:
        self._availabilities, self._default_capacity = state[AVAILABILITIES], default_capacity
        self._assigned_counts = Counter(case.doctor_id for case in state[OPEN_CASES].values())

    def get_availability(self, doctor_id: str) -> Availability:
        return self._availabilities.get(doctor_id, _DEFAULT_AVAILABILITY)

    def get_load(self, doctor_id: str) -> int:
        return self.get_availability(doctor_id).open_cases + self._assigned_counts[doctor_id]

    def get_capacity(self, doctor_id: str) -> int | None:
        capacity = self.get_availability(doctor_id).capacity
        return self._default_capacity if capacity is None else capacity

    def get_eligible_timestamp(self, doctor_id: str) -> float:
        """Return the Unix time from which the doctor is eligible: -inf if now, inf if unknown."""
        availability, capacity = self.get_availability(doctor_id), self.get_capacity(doctor_id)
        if capacity is not None and self.get_load(doctor_id) >= capacity:
            return math.inf
        if availability.away:
            return availability.away_until.timestamp() if availability.away_until else math.inf
        return -math.inf

    def is_eligible(self, doctor_id: str) -> bool:
        return self.get_eligible_timestamp(doctor_id) <= time.time()

    def get_status(self, doctor: Doctor) -> DoctorStatus:
        availability = self.get_availability(doctor.doctor_id)
        away = is_away(availability)
        return DoctorStatus(
            **doctor.model_dump(exclude={"active"}),
            available=not away,
            away_until=availability.away_until if away else None,
            capacity=self.get_capacity(doctor.doctor_id),
            open_cases=availability.open_cases,
            assigned_cases=self._assigned_counts[doctor.doctor_id],
            eligible=self.is_eligible(doctor.doctor_id),
            etag=compute_etag(availability),
        )


def is_away(availability: Availability) -> bool:
    return availability.away and (
        availability.away_until is None or availability.away_until > datetime.now(UTC)
    )


def merge_doctors(exported_doctors: Iterable[Doctor], state: StoreState) -> dict[str, Doctor]:
    """A stored profile overrides the exported one, and either source can deactivate a doctor."""
    doctors = {doctor.doctor_id: doctor for doctor in exported_doctors}
    for doctor_id, stored_doctor in sorted(state[DOCTORS].items()):
        if not stored_doctor.active and doctor_id in doctors:
            doctors[doctor_id] = doctors[doctor_id].model_copy(update={"active": False})
        elif doctor_id not in doctors or doctors[doctor_id].active:
            doctors[doctor_id] = stored_doctor
    return doctors
