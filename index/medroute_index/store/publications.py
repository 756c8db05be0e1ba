"""Publication history and replica heartbeats."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from medroute_index.store.tables import REPLICAS, Heartbeat, Publication, Publications, StoreState

HEARTBEAT_SECONDS = 10


def get_running_replicas(state: StoreState) -> dict[str, Heartbeat]:
    cutoff = datetime.now(UTC) - timedelta(seconds=3 * HEARTBEAT_SECONDS)
    return {name: heartbeat for name, heartbeat in state[REPLICAS].items() if heartbeat.at > cutoff}


def add_publication(
    previous: Publications,
    publication: Publication,
    keep_count: int,
    served_versions: Collection[str],
) -> Publications:
    """Retain `served_versions` and the newest `keep_count` versions that are not rolled back."""
    rolled_back = previous.rolled_back
    valid_versions = [version for version in previous.versions if version not in rolled_back]
    retained_versions = {*valid_versions[: keep_count - 1], *served_versions}
    retained = [older for older in previous.kept if older.version in retained_versions]
    return Publications(
        active=publication.version,
        kept=(publication, *retained),
        rolled_back=rolled_back & retained_versions,
        rolled_back_models=previous.rolled_back_models - {publication.model},
        rolled_back_exports=previous.rolled_back_exports - {publication.export},
    )


def apply_rollback(previous: Publications, target: Publication) -> Publications:
    later = previous.kept[: previous.versions.index(target.version)]
    later_versions = {publication.version for publication in later}
    later_models = {publication.model for publication in later}
    later_exports = {publication.export for publication in later if publication.export}
    return Publications(
        active=target.version,
        kept=previous.kept,
        rolled_back=(previous.rolled_back | later_versions) - {target.version},
        rolled_back_models=(previous.rolled_back_models | later_models) - {target.model},
        rolled_back_exports=(previous.rolled_back_exports | later_exports) - {target.export},
    )
