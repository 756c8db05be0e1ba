"""Routes that record and erase staff feedback."""

from fastapi import APIRouter, Response

from medroute_core.schemas.records import RequestId
from medroute_index.operations.feedback_recording import FeedbackRequest, Recorded, record_feedback
from medroute_index.store.feedback import delete_feedback
from medroute_service.middleware.authentication import require_role
from medroute_service.problems import describe_error_responses
from medroute_service.replica import Replica


def create_feedback_router(replica: Replica) -> APIRouter:
    router = APIRouter(
        tags=["feedback"],
        dependencies=require_role("staff"),
        responses=describe_error_responses(401, 403, 404, 422, 503),
    )

    @router.post(
        "/feedback", responses={201: {"model": Recorded}, **describe_error_responses(400, 409, 413)}
    )
    def post_feedback(body: FeedbackRequest, response: Response) -> Recorded:
        """Record a verdict on a match, or the doctor who was chosen. It is idempotent."""
        with replica.acquire_context() as context:
            recorded, is_new = record_feedback(replica.state_cache, context, body)
        replica.refresh_context()
        response.status_code = 201 if is_new else 200
        return recorded

    @router.delete("/feedback/{feedback_id}", status_code=204)
    def erase_feedback(feedback_id: RequestId) -> None:
        """Erase a record of feedback, with its question and its effect."""
        delete_feedback(replica.state_cache, feedback_id)
        replica.refresh_context()

    return router
