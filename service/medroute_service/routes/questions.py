"""The query routes: doctor recommendations and similar questions."""

from functools import partial

from fastapi import APIRouter, Request, Response

from medroute_core.schemas.api import (
    Recommendation,
    RecommendRequest,
    SimilarQuestions,
    SimilarRequest,
    SimilarWithoutText,
)
from medroute_service.middleware.authentication import has_role, require_role
from medroute_service.problems import describe_error_responses
from medroute_service.workers import jobs
from medroute_service.workers.scheduler import QueryScheduler


def create_question_router(scheduler: QueryScheduler) -> APIRouter:
    router = APIRouter(
        tags=["questions"],
        dependencies=require_role("backend"),
        responses=describe_error_responses(400, 401, 403, 413, 422, 503),
    )

    async def run_query(request: Request, job: jobs.Job[str]) -> Response:
        """Return the job's JSON directly, which skips FastAPI's redundant response validation."""
        response_json = await scheduler.schedule_job(
            request.scope["queue"], job, request.is_disconnected
        )
        return Response(response_json, media_type="application/json")

    @router.post("/recommend", response_model=Recommendation)
    async def recommend(body: RecommendRequest, request: Request) -> Response:
        """Rank the eligible doctors for a question."""
        return await run_query(request, partial(jobs.recommend_doctors, body))

    @router.post("/similar-questions", response_model=SimilarQuestions | SimilarWithoutText)
    async def similar_questions(body: SimilarRequest, request: Request) -> Response:
        """Find answered questions similar to the query. Their text needs a staff key."""
        job = partial(jobs.find_similar, body, include_text=has_role(request, "staff"))
        return await run_query(request, job)

    return router
