"""Makes a write through one HTTP process visible to the next request in any other."""

from contextlib import suppress

from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medroute_core.errors import StoreError
from medroute_service.middleware.load_shedding import QUERY_PATHS
from medroute_service.peers.shared_state import WriteMarker
from medroute_service.replica import Replica


class WriteVisibilityMiddleware:
    def __init__(self, app: ASGIApp, replica: Replica, marker: WriteMarker) -> None:
        self._app, self._replica, self._marker = app, replica, marker
        self._applied_marker = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if (marker := self._marker.read_marker()) != self._applied_marker:
            if not self._replica.tasks.failing["store"]:
                await run_in_threadpool(self._refresh_replica)
            self._applied_marker = marker
        if scope["method"] == "GET" or scope["path"] in QUERY_PATHS:
            return await self._app(scope, receive, send)

        async def mark_then_send(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 300:
                self._marker.mark_write()
            await send(message)

        return await self._app(scope, receive, mark_then_send)

    def _refresh_replica(self) -> None:
        with suppress(StoreError):
            self._replica.state_cache.refresh_state()
        self._replica.refresh_context()
