"""Routes for health checks, service information and metrics."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from medroute_core.schemas.api import IndexVersion
from medroute_index.store.tables import (
    FEEDBACK,
    LAST_BACKUP,
    LAST_BUILD,
    OPEN_CASES,
    SINGLETON_KEY,
    Build,
    Role,
)
from medroute_service.metrics import Metrics
from medroute_service.middleware.authentication import require_role
from medroute_service.problems import describe_error_responses
from medroute_service.replica import Replica
from medroute_service.workers import jobs
from medroute_service.workers.scheduler import QueryScheduler


class Status(BaseModel):
    status: Literal["ok"] = "ok"


class Info(BaseModel):
    index_version: IndexVersion
    built_at: datetime
    model: str = Field(description="A digest of the model's files.")
    doctors: int = Field(description="The number of doctors at build time.")
    questions: int = Field(description="The number of distinct answered questions at build time.")
    consultations: int
    skipped_rows: int = Field(description="The number of invalid rows in the export.")
    newest_consultation: datetime | None
    device: Literal["cpu", "cuda"]
    quality: dict[str, float] = Field(description="What the build measured on this snapshot.")
    training_quality: dict[str, float] = Field(description="On the model's validation split.")
    masked: bool = Field(description="Personal details are masked in the archived text.")
    last_build: Build | None
    active_version: str | None = Field(description="It differs if this one is a fallback.")
    rolled_back_versions: list[str] = Field(description="Among the retained ones, newest first.")
    failing_tasks: list[str] = Field(description="With `store`, no change can be read or saved.")
    last_backup_at: datetime | None
    live_consultations: int
    open_cases: int
    eligible_doctors: int = Field(description="The number of doctors neither away nor at capacity.")
    feedback: int = Field(description="The number of stored feedback records.")
    role: Role = Field(description="The caller's role.")


def create_status_router(
    replica: Replica, scheduler: QueryScheduler, metrics: Metrics
) -> APIRouter:
    router = APIRouter(tags=["status"], responses=describe_error_responses(403))

    @router.get("/healthz")
    async def health() -> Status:
        """The process is alive. This never waits on inference."""
        return Status()

    @router.get("/readyz", responses=describe_error_responses(503))
    async def readiness(request: Request) -> Status:
        """An intact snapshot is loaded, a worker responds, and shutdown has not begun."""
        if replica.draining:
            raise HTTPException(503, "the service is stopping")
        if replica.is_corrupt:
            raise HTTPException(503, "the served snapshot is corrupt")
        queue = scheduler.get_queue("GET /readyz", 0)
        await scheduler.schedule_job(queue, jobs.check_liveness, request.is_disconnected)
        return Status()

    @router.get(
        "/info", dependencies=require_role("monitor"), responses=describe_error_responses(401)
    )
    def info(request: Request) -> Info:
        """The served snapshot, its model and the device."""
        with replica.acquire_context() as context:
            publication, publications = context.manifest.publication, context.state.publications
            backup = context.state[LAST_BACKUP].get(SINGLETON_KEY)
            return Info(
                **publication.model_dump(),
                index_version=publication.version,
                device=context.loaded.device,
                quality=context.manifest.quality,
                training_quality=context.loaded.model_manifest.metrics,
                active_version=publications.active,
                rolled_back_versions=[
                    version
                    for version in publications.versions
                    if version in publications.rolled_back
                ],
                failing_tasks=[task for task, fails in replica.tasks.failing.items() if fails],
                last_backup_at=backup.at if backup else None,
                live_consultations=len(context.live.entries),
                open_cases=len(context.state[OPEN_CASES]),
                masked=context.manifest.masker.enabled,
                last_build=context.state[LAST_BUILD].get(SINGLETON_KEY),
                eligible_doctors=context.directory.count_eligible(),
                feedback=len(context.state[FEEDBACK]),
                role=request.scope["role"],
            )

    @router.get(
        "/metrics",
        dependencies=require_role("monitor"),
        response_class=PlainTextResponse,
        responses=describe_error_responses(401),
    )
    def scrape() -> Response:
        """Metrics in the Prometheus text format."""
        return Response(metrics.render_text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
