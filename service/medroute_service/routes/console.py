"""The staff console's page and static files."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_CONSOLE_DIRECTORY = Path(__file__).parent.parent / "console"
# The browser then blocks parsing strings as HTML, and all requests to other origins.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)


def add_console(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_console() -> Response:
        headers = {
            "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
            "Referrer-Policy": "no-referrer",
        }
        return FileResponse(_CONSOLE_DIRECTORY / "index.html", headers=headers)

    app.mount("/assets/console", StaticFiles(directory=_CONSOLE_DIRECTORY))
