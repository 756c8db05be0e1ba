"""The requests and responses of the case routes."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from medroute_core.schemas.api import MatchVerdict, Name, Query, UrgentReason
from medroute_core.schemas.records import RequestId
from medroute_index.store.cases import CaseStatus, get_case_status
from medroute_index.store.etags import compute_etag
from medroute_index.store.tables import Case, CaseOutcome


class NewCase(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"query": "Why does my knee lock?", "assign": True}]},
    )

    query: Query
    assign: bool = Field(default=False, strict=True, description="Give the case to a doctor.")
    department: Name | None = Field(default=None, description="Only this department's doctors.")


class CaseChange(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"outcome": "answered"}]}
    )

    doctor_id: RequestId | None = Field(
        default=None, description="The doctor to assign, or null to return the case to the queue."
    )
    outcome: Literal["answered", "declined", "settled", "closed"] | None = None
    consultation_id: RequestId | None = Field(
        default=None, description="With settled: the answer used, if it is not the best match."
    )

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if ("doctor_id" in self.model_fields_set) == (self.outcome is not None):
            raise ValueError("send either doctor_id or outcome")
        if self.consultation_id and self.outcome != "settled":
            raise ValueError("consultation_id requires outcome: settled")
        return self


class CaseSummary(BaseModel):
    case_id: str
    status: CaseStatus
    doctor_id: str | None
    urgent: bool
    urgent_reason: UrgentReason | None
    needs_triage: bool = Field(description="No doctor was a good fit, so staff must assign it.")
    verdict: MatchVerdict | None = Field(description="That of the best match, if there was one.")
    consultation_id: str | None = Field(description="The best match, or the one that settled it.")
    department: str | None
    outcome: CaseOutcome | None
    passed_doctor_ids: list[str] = Field(description="Those who declined it or let it time out.")
    created_at: datetime
    assigned_at: datetime | None
    closed_at: datetime | None
    etag: str = Field(description="For If-Match on a PATCH.")
    query: str | None = Field(
        description="Masked. It is null without a staff key, and once it has been dropped."
    )

    @classmethod
    def from_case(cls, case_id: str, case: Case, *, include_text: bool) -> Self:
        return cls(
            **dict(case) | {"query": case.query if include_text else None},
            case_id=case_id,
            status=get_case_status(case),
            urgent=case.urgent_reason is not None,
            etag=compute_etag(case),
        )


class QueueOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: CaseStatus | None = Field(default=None, description="By default, every open case.")
    needs_staff: bool = Field(default=False, description="Only waiting cases and urgent ones.")
    doctor_id: RequestId | None = None
    newest_first: bool = Field(default=False, description="Order by age alone, in reverse.")
    limit: int = Field(default=50, ge=1, le=500)
    after: str | None = Field(default=None, max_length=2000, description="The last page's `next`.")


class CasePage(BaseModel):
    cases: list[CaseSummary] = Field(description="Urgent ones first, then the oldest.")
    total: int = Field(description="The number of cases on all pages.")
    next: str | None = Field(description="The `after` of the next page, or null on the last.")
