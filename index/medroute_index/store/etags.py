"""Entity tags, which make a write conditional on the version that the client has seen."""

from hashlib import blake2b

from pydantic import BaseModel

from medroute_core.errors import PreconditionError


def compute_etag(record: BaseModel) -> str:
    return f'"{blake2b(record.model_dump_json().encode(), digest_size=8).hexdigest()}"'


def require_etag(record: BaseModel, if_match: str | None) -> None:
    """`if_match` is the value of an If-Match header, or None for an unconditional write."""
    if if_match is None or if_match.strip() == "*":
        return
    # A proxy that compresses a response makes its tag weak.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if compute_etag(record).strip('"') not in tags:
        raise PreconditionError("the record has changed since it was read; read it again")
