"""Settings from command-line flags, with MEDROUTE_* environment variables as the fallback."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from medroute_core.errors import SetupError, get_validation_message
from medroute_core.schemas.device import Device


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MEDROUTE_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("medroute"))
    device: Device = "auto"
    urgent_signs: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    workers: int | None = Field(default=None, ge=1, le=256)
    http_processes: int | None = Field(default=None, ge=1, le=256)
    drain_seconds: float = Field(default=3, ge=0, le=3600)
    longest_wait_seconds: float = Field(default=1, gt=0)
    keep: int = Field(default=3, ge=2)
    default_capacity: int | None = Field(default=None, ge=0)
    case_timeout_hours: float = Field(default=24, gt=0, le=10_000)
    mask: bool = True
    own_contacts: Annotated[tuple[str, ...], NoDecode] = ()
    redis_url: SecretStr | None = None
    snapshots_url: str | None = None

    @field_validator("home")
    @classmethod
    def _make_absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("own_contacts", mode="before")
    @classmethod
    def _parse_contacts(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        contacts = [item.strip() for item in re.split("[,;，；、\n]", value) if item.strip()]
        if not all(map(_is_email_or_phone_number, contacts)):
            raise ValueError("must be a comma-separated list of phone numbers and e-mail addresses")
        return contacts

    @classmethod
    def from_overrides(cls, **overrides: Any) -> Self:
        """Apply `overrides` on top of the environment, ignoring those that are None."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0])
            flag_prefix = f"--{name} or " if name in overrides else ""
            raise SetupError(
                f"{flag_prefix}MEDROUTE_{name.upper()}: {get_validation_message(first_error)}"
            ) from None


def _is_email_or_phone_number(contact: str) -> bool:
    return contact.count("@") == 1 or 3 <= sum(map(str.isdigit, contact)) <= 15
