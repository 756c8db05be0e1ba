"""The triage report: what became of the cases that were created in a period."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import BaseModel, Field

from medroute_core.errors import QueryError
from medroute_index.cases.question_groups import QuestionGroup, group_questions
from medroute_index.store.cases import get_case_status
from medroute_index.store.tables import (
    CASE_ERASURES,
    CLOSED_CASES,
    OPEN_CASES,
    Case,
    CaseOutcome,
    StoreState,
)
from medroute_index.workspace import Workspace

_DEFAULT_PERIOD = timedelta(days=30)
_CASE_STATES = ("waiting", "assigned", *get_args(CaseOutcome))


class AssignmentTimes(BaseModel):
    cases: int
    median_seconds: float
    p90_seconds: float


class DoctorLoad(BaseModel):
    doctor_id: str
    open: int = 0
    answered: int = 0
    passed: int = Field(default=0, description="Declined, or timed out.")


class Day(BaseModel):
    date: date
    outcomes: dict[str, int]


class TriageReport(BaseModel):
    since: datetime
    until: datetime
    cases: int
    urgent: int
    outcomes: dict[str, int] = Field(description="Open cases count as waiting or assigned.")
    settled_share: float | None = Field(description="Of the closed cases; null if there is none.")
    time_to_assignment: AssignmentTimes | None = Field(description="From creation to the first.")
    doctors: list[DoctorLoad] = Field(description="The busiest first.")
    days: list[Day] = Field(description="Each UTC day on which a case was created.")
    unanswered_groups: list[QuestionGroup] = Field(
        description="The most frequent questions for which the archive had no answer."
    )


def create_report(
    since: datetime | None = None, until: datetime | None = None, *, home: str | Path | None = None
) -> TriageReport:
    """Report on the cases created from `since` (by default 30 days earlier) until `until`."""
    workspace = Workspace.from_directory(home)
    workspace.require_active_snapshot()  # A mistyped --home must not produce an empty report.
    return summarize_cases(workspace.state_cache.state, since, until, include_text=True)


def summarize_cases(
    state: StoreState, since: datetime | None, until: datetime | None, *, include_text: bool
) -> TriageReport:
    try:
        until = _to_utc(until or datetime.now(UTC))
        since = _to_utc(since or until - _DEFAULT_PERIOD)
    except OverflowError:
        raise QueryError("since and until must be between the years 2 and 9998") from None
    if since > until:
        raise QueryError("since is after until")
    cases = {
        case_id: case
        for table in (OPEN_CASES, CLOSED_CASES)
        for case_id, case in state[table].items()
        if since <= case.created_at < until and case_id not in state[CASE_ERASURES]
    }
    cases_by_day = defaultdict(list)
    for case in cases.values():
        cases_by_day[case.created_at.date()].append(case)
    outcomes = _count_outcomes(cases.values())
    closed_count = len(cases) - outcomes["waiting"] - outcomes["assigned"]
    unanswered_cases = {
        case_id: case
        for case_id, case in cases.items()
        if case.verdict != "duplicate" and case.outcome != "settled"
    }
    return TriageReport(
        since=since,
        until=until,
        cases=len(cases),
        urgent=sum(case.urgent_reason is not None for case in cases.values()),
        outcomes=outcomes,
        settled_share=outcomes["settled"] / closed_count if closed_count else None,
        time_to_assignment=_measure_assignment_times(cases.values()),
        doctors=_list_doctor_loads(cases),
        days=[
            Day(date=day, outcomes=_count_outcomes(cases_by_day[day]))
            for day in sorted(cases_by_day)
        ],
        unanswered_groups=group_questions(unanswered_cases, include_text=include_text),
    )


def _to_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _count_outcomes(cases: Collection[Case]) -> dict[str, int]:
    counts: Counter[str] = Counter(case.outcome or get_case_status(case) for case in cases)
    return {name: counts[name] for name in _CASE_STATES}


def _measure_assignment_times(cases: Collection[Case]) -> AssignmentTimes | None:
    seconds = [
        (case.first_assigned_at - case.created_at).total_seconds()
        for case in cases
        if case.first_assigned_at
    ]
    if not seconds:
        return None
    median, p90 = np.quantile(seconds, [0.5, 0.9]).round(1).tolist()
    return AssignmentTimes(cases=len(seconds), median_seconds=median, p90_seconds=p90)


def _list_doctor_loads(cases: Mapping[str, Case]) -> list[DoctorLoad]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases.values():
        if case.doctor_id and case.outcome in (None, "answered"):
            counts[case.doctor_id][case.outcome or "open"] += 1
        for doctor_id in case.passed_doctor_ids:
            counts[doctor_id]["passed"] += 1
    loads = [DoctorLoad(doctor_id=doctor_id, **counts[doctor_id]) for doctor_id in sorted(counts)]
    return sorted(loads, key=lambda load: -(load.open + load.answered))
