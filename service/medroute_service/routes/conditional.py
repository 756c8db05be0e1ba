"""The header of a conditional write."""

from typing import Annotated

from fastapi import Header

IfMatch = Annotated[
    str | None,
    Header(description="The record's `etag`. If the record has changed since, the status is 412."),
]
