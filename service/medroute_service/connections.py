"""Connection timeouts and size limits, so that a slow client cannot exhaust the service."""

import asyncio
import resource
import socket
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from medroute_service.problems import make_problem_response

REQUEST_TIMEOUT_SECONDS = 10
"""From a request's first byte to its last."""
MAX_HEAD_BYTES = 32 * 1024
_SEND_TIMEOUT_SECONDS = 30


def configure_connection_limits(listener: socket.socket) -> None:
    """Disconnect clients that stop reading, and raise the open file limit (usually 1,024)."""
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):
        listener.setsockopt(socket.IPPROTO_TCP, option, 1000 * _SEND_TIMEOUT_SECONDS)
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):  # macOS reports an unlimited hard limit, but rejects it.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


class LimitedProtocol(HttpToolsProtocol):
    """uvicorn has only a keep-alive timeout, and accepts headers of any size."""

    _timer: asyncio.TimerHandle | None = None
    _is_request_incomplete = False
    """Most requests arrive in one read, and so never start the timer."""
    _head_byte_count: int | None = None
    """None outside a request's head."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # Blank lines begin no request, but would keep the connection open.
        self._is_request_incomplete = True
        super().data_received(data)
        if self._is_request_incomplete:
            self._start_timer()
        if self._head_byte_count is not None:
            self._head_byte_count += len(data)
            if self._head_byte_count > MAX_HEAD_BYTES:
                self._reject_oversized_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._stop_timer()
        self._is_request_incomplete, self._head_byte_count = True, 0

    def on_headers_complete(self) -> None:
        self._head_byte_count = None
        header_byte_count = sum(len(name) + len(value) for name, value in self.headers)
        if len(self.url) + header_byte_count > MAX_HEAD_BYTES:
            self._reject_oversized_head()
            raise ValueError  # Stops the parser.
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._stop_timer()
        # If the response was sent before the body arrived, uvicorn sets no keep-alive timeout.
        self._is_request_incomplete = self.cycle.response_complete
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._reject_request(400, "the request is not valid HTTP")

    def _start_timer(self) -> None:
        detail = f"the request took over {REQUEST_TIMEOUT_SECONDS} seconds to arrive"
        self._timer = self._timer or self.loop.call_later(
            REQUEST_TIMEOUT_SECONDS, self._reject_request, 408, detail
        )

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _reject_oversized_head(self) -> None:
        self._reject_request(431, f"the URL and headers are over {MAX_HEAD_BYTES} bytes")

    def _reject_request(self, status: int, detail: str) -> None:
        has_responded = self._head_byte_count is None and self.cycle and self.cycle.response_started
        if not self.transport.is_closing() and not (has_responded and status == 408):
            response = make_problem_response(status, detail, {"Connection": "close"})
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(b"%s%s\r\n%s" % (STATUS_LINE[status], head, response.body))
        self.transport.close()
