"""Errors as RFC 9457 problem details, which never contain patient text."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from medroute_core.errors import (
    ConflictError,
    CorruptSnapshotError,
    NotFoundError,
    PreconditionError,
    QueryError,
    StoreError,
)
from medroute_core.schemas.api import describe_validation_errors
from medroute_service.logs import describe_exception

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_CLIENT_CLOSED_REQUEST = 499  # As in nginx. It appears only in the log and the metrics.
_STATUS_BY_ERROR_TYPE = {NotFoundError: 404, ConflictError: 409, PreconditionError: 412}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["query: is blank"])


def describe_error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of a route's errors."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses
    }


def make_problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


def add_exception_handlers(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(
        request: Request, error: RequestValidationError
    ) -> JSONResponse:
        allowed_fields = _list_request_fields(request.scope["route"])
        detail = describe_validation_errors(error.errors(), allowed_fields)
        return make_problem_response(422, detail)

    @app.exception_handler(CorruptSnapshotError)
    async def handle_corruption(_: Request, error: CorruptSnapshotError) -> JSONResponse:
        detail = "the served snapshot is corrupt, and is being replaced; retry the request"
        return make_problem_response(503, detail, {"Retry-After": "1"})

    @app.exception_handler(QueryError)
    async def handle_query_error(_: Request, error: QueryError) -> JSONResponse:
        return make_problem_response(_STATUS_BY_ERROR_TYPE.get(type(error), 422), str(error))

    @app.exception_handler(StoreError)
    async def handle_store_error(_: Request, error: StoreError) -> JSONResponse:
        log.error(error)
        detail = "the store is unreachable, so the change may not be saved; retry the request"
        return make_problem_response(503, detail, {"Retry-After": "1"})

    @app.exception_handler(ClientDisconnect)
    async def handle_client_disconnect(*_: object) -> Response:
        return Response(status_code=_CLIENT_CLOSED_REQUEST)

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> JSONResponse:
        if error.status_code == 405:  # Starlette names the methods of only one of a path's routes.
            allowed_methods = _format_allowed_methods(app, request.scope["path"])
            return make_problem_response(405, error.detail, {"Allow": allowed_methods})
        is_parse_error = error.status_code == 400 and error.__cause__
        detail = "the body is not UTF-8 JSON" if is_parse_error else error.detail
        return make_problem_response(error.status_code, detail, error.headers)

    app.add_middleware(_UnhandledErrorMiddleware)


def _list_request_fields(route: Any) -> list[str]:
    """Return the fields of the models that `route` reads from the body or the query string."""
    parameters = [*route.dependant.body_params, *route.dependant.query_params]
    annotations = [parameter.field_info.annotation for parameter in parameters]
    models = [model for annotation in annotations for model in get_args(annotation) or [annotation]]
    return list({name: None for model in models for name in getattr(model, "model_fields", ())})


def _format_allowed_methods(app: FastAPI, path: str) -> str:
    methods = {
        method
        for route in iter_route_contexts(app.routes)
        if route.path and route.methods and compile_path(route.path)[0].fullmatch(path)
        for method in route.methods
    }
    return ", ".join(sorted(methods or {"GET"}))


class _UnhandledErrorMiddleware:
    """Logs an unhandled exception without its message, which Starlette's handler would log."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            return await self._app(scope, receive, send)
        except Exception as error:
            log.error("A request failed", extra={"fault": describe_exception(error)})
            response = make_problem_response(500, "the request failed; see the log")
            return await response(scope, receive, send)
