"""Routes for cases and the triage report."""

from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from medroute_core.schemas.records import RequestId
from medroute_index.cases import changes, intake, queue
from medroute_index.cases.report import TriageReport, summarize_cases
from medroute_index.cases.schemas import CaseChange, CasePage, CaseSummary, NewCase, QueueOptions
from medroute_index.store.cases import require_case
from medroute_index.store.doctors import parse_iso_datetime
from medroute_index.store.tables import Case
from medroute_service.middleware.authentication import has_role, require_role
from medroute_service.problems import describe_error_responses
from medroute_service.replica import Replica
from medroute_service.routes.conditional import IfMatch
from medroute_service.workers import jobs
from medroute_service.workers.scheduler import QueryScheduler

_CASE_PATH = "/cases/{case_id:path}"

Time = Annotated[datetime | None, BeforeValidator(parse_iso_datetime)]


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Time = Field(default=None, description="By default, 30 days before `until`.")
    until: Time = Field(default=None, description="Exclusive. By default, now.")


def _summarize_case(case_id: str, case: Case, request: Request, response: Response) -> CaseSummary:
    summary = CaseSummary.from_case(case_id, case, include_text=has_role(request, "staff"))
    response.headers["ETag"] = summary.etag
    return summary


def create_case_router(replica: Replica, scheduler: QueryScheduler) -> APIRouter:
    router = APIRouter(
        tags=["cases"],
        dependencies=require_role("backend"),
        responses=describe_error_responses(401, 403, 422),
    )

    @router.put(
        _CASE_PATH,
        responses={201: {"model": CaseSummary}, **describe_error_responses(400, 409, 413, 503)},
    )
    async def put_case(
        case_id: RequestId, body: NewCase, request: Request, response: Response
    ) -> CaseSummary:
        """Record a new question, and optionally assign it. It is safe to repeat."""
        job = partial(jobs.assess_case, body)
        assessment = await scheduler.schedule_job(
            request.scope["queue"], job, request.is_disconnected
        )

        def store_case() -> tuple[Case, bool]:
            with replica.acquire_context() as context:
                result = intake.store_case(
                    replica.state_cache, context, case_id, assessment, assign=body.assign
                )
            replica.refresh_context()
            return result

        case, is_new = await run_in_threadpool(store_case)
        response.status_code = 201 if is_new else 200
        return _summarize_case(case_id, case, request, response)

    @router.patch(_CASE_PATH, responses=describe_error_responses(400, 404, 409, 412, 413, 503))
    def patch_case(
        case_id: RequestId,
        body: CaseChange,
        request: Request,
        response: Response,
        if_match: IfMatch = None,
    ) -> CaseSummary:
        """Reassign a case, or give its outcome. `declined` offers it to the next doctor."""
        with replica.acquire_context() as context:
            case = changes.change_case(replica.state_cache, context, case_id, body, if_match)
        replica.refresh_context()
        return _summarize_case(case_id, case, request, response)

    @router.get("/cases")
    def list_cases(options: Annotated[QueueOptions, Query()], request: Request) -> CasePage:
        """One page of the queue. The text needs a staff key."""
        state = replica.state_cache.state
        return queue.list_cases(state, options, include_text=has_role(request, "staff"))

    @router.get(_CASE_PATH, responses=describe_error_responses(404))
    def get_case(case_id: RequestId, request: Request, response: Response) -> CaseSummary:
        """One case. Its text needs a staff key."""
        case = require_case(replica.state_cache.state, case_id)
        return _summarize_case(case_id, case, request, response)

    @router.delete(
        _CASE_PATH,
        status_code=204,
        dependencies=require_role("staff"),
        responses=describe_error_responses(404, 503),
    )
    def erase_case(case_id: RequestId) -> None:
        """Erase a case and its text permanently."""
        changes.erase_case(replica.state_cache, case_id)
        replica.refresh_context()

    @router.get("/reports/triage")
    def get_triage_report(period: Annotated[Period, Query()], request: Request) -> TriageReport:
        """What became of the cases created in a period. The questions' text needs a staff key."""
        state, include_text = replica.state_cache.state, has_role(request, "staff")
        return summarize_cases(state, period.since, period.until, include_text=include_text)

    return router
