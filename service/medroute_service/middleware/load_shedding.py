"""Rejects queries under overload, before any parsing, authentication or logging."""

import asyncio
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from medroute_service.metrics import Metrics
from medroute_service.middleware.body_limits import MAX_BODY_BYTES, get_content_length
from medroute_service.problems import make_problem_response
from medroute_service.workers.scheduler import QueryScheduler

QUERY_PATHS = ("/recommend", "/similar-questions")
_RETRY_AFTER_SECONDS = 1
_OVERLOADED_RESPONSE = make_problem_response(
    503, "the service is at capacity; try again shortly", {"Retry-After": str(_RETRY_AFTER_SECONDS)}
)
_REJECTIONS_PER_ANSWER = 5
_MIN_REJECTIONS_PER_SECOND = 1000


class LoadSheddingMiddleware:
    """Sets `scope["queue"]` for a query, based on its route and Content-Length."""

    def __init__(self, app: ASGIApp, scheduler: QueryScheduler, metrics: Metrics) -> None:
        self._app, self._scheduler, self._metrics = app, scheduler, metrics
        self._rate_limiter = RejectionRateLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app
        if route := _find_query_route(scope):
            byte_count = get_content_length(scope) or MAX_BODY_BYTES
            scope["queue"] = queue = self._scheduler.get_queue(route, byte_count)
            if self._scheduler.is_full(queue):
                handler = _OVERLOADED_RESPONSE
                self._metrics.observe_request(queue.route, _OVERLOADED_RESPONSE.status_code, None)
                throughput = self._scheduler.estimate_throughput(queue)
                if delay := self._rate_limiter.compute_delay(time.monotonic(), throughput):
                    await asyncio.sleep(delay)
        await handler(scope, receive, send)


def _find_query_route(scope: Scope) -> str | None:
    if scope.get("method") == "POST" and scope["path"] in QUERY_PATHS:
        return f"POST {scope['path']}"
    if scope.get("method") == "PUT" and scope["path"].startswith("/cases/"):
        return "PUT /cases/{case_id}"
    return None


class RejectionRateLimiter:
    """Rate-limits rejections, so that clients that retry without backoff cannot use all CPU."""

    def __init__(self) -> None:
        self._next_send_time = 0.0

    def compute_delay(self, now: float, throughput: float) -> float:
        """Return the delay of this rejection in seconds. The burst size is one second's rate."""
        rate = max(_MIN_REJECTIONS_PER_SECOND, _REJECTIONS_PER_ANSWER * throughput)
        send_time = max(self._next_send_time, now - 1) + 1 / rate
        self._next_send_time = min(send_time, now + _RETRY_AFTER_SECONDS)
        return max(0, self._next_send_time - now)
