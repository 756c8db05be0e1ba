"""Rejects a request body that is too large or too deeply nested, before it is parsed."""

import re
from itertools import accumulate

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from medroute_service.problems import make_problem_response

MAX_BODY_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 8

_TOO_LARGE_DETAIL = f"the body is over {MAX_BODY_BYTES} bytes"
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)
_DEPTH_DELTAS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_NON_BRACKET_BYTES = bytes(byte for byte in range(256) if byte not in _DEPTH_DELTAS)


def get_content_length(scope: Scope) -> int | None:
    content_length = dict(scope["headers"]).get(b"content-length")
    return int(content_length) if content_length else None


class BodyLimitMiddleware:
    """Replaces Starlette's limit, which responds in plain text and not with problem details."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (get_content_length(scope) or 0) > MAX_BODY_BYTES:
            return await make_problem_response(413, _TOO_LARGE_DETAIL)(scope, receive, send)
        body = bytearray()

        async def receive_with_limits() -> Message:
            message = await receive()
            body.extend(message.get("body", b""))
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE_DETAIL)
            is_complete = message["type"] == "http.request" and not message["more_body"]
            if is_complete and _exceeds_max_depth(body):
                raise HTTPException(400, f"the body is nested over {MAX_NESTING_DEPTH} levels deep")
            return message

        return await self._app(scope, receive_with_limits, send)


def _exceeds_max_depth(body: bytearray) -> bool:
    brackets = _JSON_STRING.sub(b"", body).translate(None, _NON_BRACKET_BYTES)
    depths = accumulate(map(_DEPTH_DELTAS.__getitem__, brackets))
    return any(depth > MAX_NESTING_DEPTH for depth in depths)
