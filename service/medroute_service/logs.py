"""JSON Lines logging that never contains patient text."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_LOGGER_NAMES = ("medroute_core", "medroute_index", "medroute_service", "uvicorn.error", "asyncio")
_STANDARD_RECORD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def describe_exception(error: BaseException) -> str:
    """Return the type and traceback of `error`, but not its message, which may quote a query."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


class JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **{
                name: value
                for name, value in vars(record).items()
                if name not in _STANDARD_RECORD_FIELDS
            },
        }
        if record.exc_info and record.exc_info[1]:
            fields["fault"] = describe_exception(record.exc_info[1])
        present_fields = {name: value for name, value in fields.items() if value is not None}
        return json.dumps(present_fields, default=str)


@contextmanager
def enable_json_logging() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLinesFormatter())
    previous_settings = {
        logger: (logger.handlers, logger.propagate, logger.level)
        for logger in map(logging.getLogger, _LOGGER_NAMES)
    }
    for logger in previous_settings:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO if logger.name.startswith("medroute") else logging.WARNING)
    try:
        yield
    finally:
        for logger, (logger.handlers, logger.propagate, level) in previous_settings.items():
            logger.setLevel(level)
