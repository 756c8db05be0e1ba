"""Authentication by API key, and authorization by role."""

import re
from typing import Any

from fastapi import HTTPException, Response, Security
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from medroute_index.store.api_keys import ROLES, are_keys_mandatory, find_key
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import KEYS, Role
from medroute_service.problems import make_problem_response

CREATE_KEY_HINT = "create a key with `medroute keys create --role admin`"

_PUBLIC_PATH = re.compile(r"/(healthz|readyz|docs|openapi\.json|assets/.*)?")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_FORWARDING_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|.*-(client|connecting)-ip")


class AuthenticationMiddleware:
    """Resolves the caller's role before the body is read. Only `_PUBLIC_PATH` needs no key."""

    def __init__(self, app: ASGIApp, state_cache: StateCache, keyless_role: Role | None) -> None:
        """A local caller with no key gets `keyless_role`, until keys become mandatory."""
        self._app, self._state_cache, self._keyless_role = app, state_cache, keyless_role

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._authenticate(scope) if scope["type"] == "http" else None
        await (problem or self._app)(scope, receive, send)

    def _authenticate(self, scope: Scope) -> Response | None:
        """Set the role in `scope`, or return the response that refuses the request."""
        headers, state = Headers(scope=scope), self._state_cache.state
        scheme, token = get_authorization_scheme_param(headers.get("authorization"))
        if key := scheme.lower() == "bearer" and find_key(state, token):
            scope["key"], scope["role"] = key, key.role
            return None
        if _PUBLIC_PATH.fullmatch(scope["path"]):
            return None
        if self._keyless_role and not are_keys_mandatory(state) and not (token and state[KEYS]):
            scope["role"] = self._keyless_role
            if description := _describe_nonlocal_request(scope["method"], headers):
                detail = f"without a key, {description} is refused; {CREATE_KEY_HINT}"
                return make_problem_response(403, detail)
            return None
        detail = "the key is unknown or revoked" if token else "send Authorization: Bearer KEY"
        return make_problem_response(401, detail, {"WWW-Authenticate": "Bearer"})


def _describe_nonlocal_request(method: str, headers: Headers) -> str | None:
    """Describe a loopback request that originated elsewhere. Return None for a local one."""
    host = headers.get("host", "")
    if any(map(_FORWARDING_HEADER.fullmatch, headers)):
        return "a forwarded request"
    if not _LOOPBACK_HOST.fullmatch(host):
        return "a request for a host other than localhost"
    is_navigation = method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_same_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    is_same_origin = headers.get("origin", f"http://{host}").lower() == f"http://{host}".lower()
    if is_same_origin and (is_same_site or is_navigation):
        return None
    return "a cross-origin request"


def has_role(request: HTTPConnection, min_role: Role) -> bool:
    return ROLES.index(request.scope["role"]) >= ROLES.index(min_role)


class _RoleRequirement(HTTPBearer):
    def __init__(self, min_role: Role) -> None:
        super().__init__(scheme_name="key", description="From `medroute keys create`.")
        self._min_role = min_role

    async def __call__(self, request: HTTPConnection) -> None:
        if not has_role(request, self._min_role):
            raise HTTPException(
                403, f"this route needs a key with the role {self._min_role} or higher"
            )


def require_role(min_role: Role) -> list[Any]:
    """Return the `dependencies` of a route that needs `min_role` or higher."""
    return [Security(_RoleRequirement(min_role))]
