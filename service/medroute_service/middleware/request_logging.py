"""Assigns each request an id, logs it and records its metrics."""

import logging
import random
import re
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medroute_service.logs import request_id
from medroute_service.metrics import Metrics
from medroute_service.replica import Replica

log = logging.getLogger(__name__)

# A client's id is accepted only if it is hexadecimal, and so cannot contain patient text.
_REQUEST_ID = re.compile(r"[0-9a-fA-F-]{8,64}")
_SECURITY_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_PROBE_ROUTES = ("GET /healthz", "GET /readyz", "GET /metrics")


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics, replica: Replica) -> None:
        self._app, self._metrics, self._replica = app, metrics, replica

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = perf_counter(), 0
        client_id = dict(scope["headers"]).get(b"x-request-id", b"").decode("latin-1")
        current_id = client_id if _REQUEST_ID.fullmatch(client_id) else random.randbytes(8).hex()
        request_id.set(current_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                extra_headers = [(b"x-request-id", current_id.encode()), *_SECURITY_HEADERS]
                if self._replica.draining:
                    extra_headers.append((b"connection", b"close"))
                message["headers"] = [*message["headers"], *extra_headers]
            await send(message)

        await self._app(scope, receive, send_with_headers)
        seconds, route, key = perf_counter() - start_time, get_route_label(scope), scope.get("key")
        self._metrics.observe_request(route, status, seconds)
        if status != 200 or route not in _PROBE_ROUTES:
            details = {"route": route, "status": status, "ms": round(1000 * seconds, 1)}
            log.info("Answered", extra={**details, "key": key and key.id})
        return None


def get_route_label(scope: Scope) -> str:
    """Return the route's pattern, because the raw path and method are client-controlled."""
    route = scope.get("route")
    if route is None or scope["method"] not in getattr(route, "methods", ()):
        return "other"
    return f"{scope['method']} {route.path_format}"
