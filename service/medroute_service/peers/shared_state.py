"""What the HTTP processes of one service share: the time of the last write, and their metrics."""

import mmap
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

_MARKER_FILE = "last-write"
_MARKER_BYTES = 8
_PUBLISH_INTERVAL_SECONDS = 1


class WriteMarker:
    """Shared memory that changes whenever one of the processes has written to the store."""

    def __init__(self, directory: Path) -> None:
        with (directory / _MARKER_FILE).open("a+b") as file:
            file.truncate(_MARKER_BYTES)
            self._memory = mmap.mmap(file.fileno(), _MARKER_BYTES)

    def read_marker(self) -> bytes:
        return self._memory[:]

    def mark_write(self) -> None:
        self._memory[:] = time.monotonic_ns().to_bytes(_MARKER_BYTES)


class SharedMetrics(Collector):
    """Sums this process's metrics with those that the others have published as files."""

    def __init__(self, registry: CollectorRegistry, directory: Path, process_index: int) -> None:
        self._registry, self._path = registry, directory / f"{process_index}.prom"
        self._next_publish_time = 0.0

    def publish_if_due(self) -> bool:
        if time.monotonic() < self._next_publish_time:
            return False
        self._next_publish_time = time.monotonic() + _PUBLISH_INTERVAL_SECONDS
        (staging_path := self._path.with_suffix(".new")).write_bytes(
            generate_latest(self._registry)
        )
        staging_path.replace(self._path)
        return True

    def collect(self) -> Iterator[Metric]:
        other_paths = set(self._path.parent.glob("*.prom")) - {self._path}
        texts = [generate_latest(self._registry), *(path.read_bytes() for path in other_paths)]
        families: dict[str, Metric] = {}
        totals: dict[tuple[str, str, frozenset[tuple[str, str]]], float] = defaultdict(float)
        for text in texts:
            for family in text_string_to_metric_families(text.decode()):
                if not family.name.endswith("_created"):  # Timestamps have no sum.
                    families.setdefault(
                        family.name, Metric(family.name, family.documentation, family.type)
                    )
                    for name, labels, value, *_ in family.samples:
                        totals[family.name, name, frozenset(labels.items())] += value
        for (family_name, name, label_items), total in totals.items():
            families[family_name].add_sample(name, dict(label_items), total)
        yield from families.values()
