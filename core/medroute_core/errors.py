"""Errors that a user can act on. A message is one line, and never contains patient text."""

from collections.abc import Mapping, Sequence
from typing import Any


class MedrouteError(Exception):
    """The base class of every error that medroute raises explicitly."""


class DataError(MedrouteError):
    """An export is unreadable, or has too little data for the operation."""


class MissingColumnError(DataError):
    """No candidate header row has a required column."""


class ModelError(MedrouteError):
    """A model or an encoder can't be loaded, written, or used for this text."""


class SnapshotError(MedrouteError):
    """No snapshot is published, or the published one can't be opened."""


class CorruptSnapshotError(SnapshotError):
    """A file of a snapshot is missing, or differs from its checksum."""


class QueryError(MedrouteError):
    """A request is not valid."""


class SetupError(MedrouteError):
    """A required package, GPU or free port is unavailable."""


class NotFoundError(QueryError):
    """No doctor, consultation or key has the requested id."""


class ConflictError(QueryError):
    """An update conflicts with the current state."""


class PreconditionError(ConflictError):
    """A record has changed since the version that a conditional update names."""


class ConfirmationRequiredError(MedrouteError):
    """An operation would undo `changes`, each of which is one line."""

    def __init__(self, message: str, changes: Sequence[str]) -> None:
        super().__init__(message)
        self.changes = changes


class StoreError(MedrouteError):
    """The store is unreachable, is not writable, or belongs to another deployment."""


class BuildRefusedError(MedrouteError):
    """A new snapshot failed validation, and was not published."""


def get_validation_message(error_details: Mapping[str, Any]) -> str:
    """Return the message of a Pydantic error, without the prefix that Pydantic adds."""
    return str(error_details["msg"]).removeprefix("Value error, ")
