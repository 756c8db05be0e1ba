"""The store's format: a header, and each record as JSON with its write time."""

import json
import secrets
import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from medroute_core.errors import StoreError
from medroute_core.schemas.format_version import check_format_version
from medroute_index.store.interface import HEADER_ENTRY
from medroute_index.store.tables import TABLES, StoreState

STORE_FORMAT = 1


class Header(BaseModel):
    format: int = STORE_FORMAT
    identity: str = Field(default_factory=lambda: secrets.token_hex(8))
    """Generated with the store, preserved by a restore, and recorded in each snapshot."""
    filled_at: int = Field(default_factory=time.time_ns)
    """Changes when the store is emptied and restored, so that caches can detect it."""

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()


def read_header(entries: Mapping[str, bytes], source_name: str) -> Header | None:
    if HEADER_ENTRY not in entries:
        return None
    try:
        format_version = json.loads(entries[HEADER_ENTRY])["format"]
        check_format_version(format_version, STORE_FORMAT, source_name, StoreError)
        return Header.model_validate_json(entries[HEADER_ENTRY])
    except ValueError, KeyError:
        raise StoreError(f"{source_name}: the header is corrupt") from None


def serialize_entry(record: BaseModel | None, previous_entry: bytes | None) -> bytes:
    """The write time is always later than that of `previous_entry`, despite clock skew."""
    write_time = max(time.time_ns(), get_write_time(previous_entry) + 1)
    return json.dumps([write_time, record and record.model_dump(mode="json")]).encode()


def get_write_time(entry: bytes | None) -> int:
    return int(json.loads(entry)[0]) if entry else 0


def deserialize_entry(name: str, entry: bytes) -> Any:
    """Return None for a deleted record, or for a table that a later release added."""
    table, record = TABLES.get(name.partition("/")[0]), json.loads(entry)[1]
    return table.record_type.model_validate_json(json.dumps(record)) if table and record else None


def select_newer_entries(
    source: Mapping[str, bytes], target: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return the entries of `source` that are missing from `target` or older there."""
    return {
        name: entry
        for name, entry in source.items()
        if name != HEADER_ENTRY
        and entry != target.get(name)
        and get_write_time(entry) > get_write_time(target.get(name))
    }


def apply_entries(
    state: StoreState, identity: str | None, entries: Mapping[str, bytes]
) -> StoreState:
    changes: dict[str, dict[str, Any]] = {}
    for name in entries.keys() - {HEADER_ENTRY}:
        table, _, key = name.partition("/")
        changes.setdefault(table, {})[key] = deserialize_entry(name, entries[name])
    return StoreState(identity, state.tables).with_changes(changes)
