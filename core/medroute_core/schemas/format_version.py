"""The format version check of manifests and the store."""

from pathlib import Path

from medroute_core.errors import MedrouteError


def check_format_version(
    stored_version: object,
    supported_version: int,
    source_name: str | Path,
    error_type: type[MedrouteError],
) -> None:
    """Raise `error_type` unless `stored_version` is from 1 to `supported_version`."""
    if stored_version not in range(1, supported_version + 1):
        raise error_type(
            f"{source_name}: has format {stored_version}, which needs a newer medroute "
            f"(this release reads up to format {supported_version})"
        )
