"""Creates, lists and revokes API keys."""

import secrets
from datetime import UTC, datetime
from pathlib import Path

from medroute_core.errors import NotFoundError, QueryError
from medroute_index.store.api_keys import ROLES, generate_token, hash_token, parse_key_id
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import KEYS, ApiKey, RecordUpdate, Role, StoreState
from medroute_index.workspace import Workspace

_MAX_NAME_LENGTH = 100


def create_key(role: Role, name: str = "", *, home: str | Path | None = None) -> str:
    """Create an API key and return its token, which cannot be retrieved later.

    From then on, the service requires a key from every caller.
    """
    if role not in ROLES:
        raise QueryError(f"role must be one of {', '.join(ROLES)}")
    if len(name) > _MAX_NAME_LENGTH or not name.isprintable():
        raise QueryError(f"name must be at most {_MAX_NAME_LENGTH} printable characters")
    token, key = generate_key(role, name)
    state_cache = Workspace.from_directory(home).state_cache
    state_cache.update_state(lambda _: [KEYS.make_update(key.id, key)])
    return token


def create_initial_key(state_cache: StateCache) -> str | None:
    """Create an admin key if the store has never had a key, and return its token."""
    token, key = generate_key("admin", "created by the first serve", is_initial=True)
    state = state_cache.update_state(
        lambda state: [] if state[KEYS] else [KEYS.make_update(key.id, key)]
    )
    return token if key.id in state[KEYS] else None


def generate_key(role: Role, name: str, *, is_initial: bool = False) -> tuple[str, ApiKey]:
    key_id = secrets.token_hex(6)
    token = generate_token(key_id)
    return token, ApiKey(
        id=key_id,
        name=name,
        role=role,
        sha256=hash_token(token),
        created_at=datetime.now(UTC),
        is_initial=is_initial,
    )


def list_keys(*, home: str | Path | None = None) -> list[ApiKey]:
    """Return all API keys, including the revoked ones, oldest first."""
    state = Workspace.from_directory(home).state_cache.state
    return sorted(state[KEYS].values(), key=lambda api_key: api_key.created_at)


def revoke_key(key: str, *, home: str | Path | None = None) -> ApiKey:
    """Revoke an API key. `key` is its id or its token."""
    key_id = parse_key_id(key)

    def make_updates(state: StoreState) -> list[RecordUpdate]:
        if not (api_key := state[KEYS].get(key_id)):
            raise NotFoundError("no key has this id; run `medroute keys list`")
        revoked_at = api_key.revoked_at or datetime.now(UTC)
        return [KEYS.make_update(key_id, api_key.model_copy(update={"revoked_at": revoked_at}))]

    return Workspace.from_directory(home).state_cache.update_state(make_updates)[KEYS][key_id]
