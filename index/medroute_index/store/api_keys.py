"""API key tokens. The store has only an unsalted hash, which suffices for a random secret."""

import hmac
import secrets
from hashlib import sha256
from typing import get_args

from medroute_index.store.tables import KEYS, ApiKey, Role, StoreState

ROLES: tuple[Role, ...] = get_args(Role)
_TOKEN_PREFIX = "medroute"


def generate_token(key_id: str) -> str:
    return f"{_TOKEN_PREFIX}_{key_id}_{secrets.token_hex(24)}"


def find_key(state: StoreState, token: str) -> ApiKey | None:
    """Return the key that `token` authenticates, or None if it is unknown or revoked."""
    key = state[KEYS].get(parse_key_id(token))
    is_valid = key and not key.revoked_at and hmac.compare_digest(key.sha256, hash_token(token))
    return key if is_valid else None


def are_keys_mandatory(state: StoreState) -> bool:
    return not all(key.is_initial for key in state[KEYS].values())


def parse_key_id(token: str) -> str:
    return token.strip().removeprefix(f"{_TOKEN_PREFIX}_").partition("_")[0]


def hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()
