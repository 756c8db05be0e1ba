"""Prometheus metrics. Every label comes from a fixed set, and none from a request."""

import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from medroute_index.operations.feedback_recording import MAX_FEEDBACK_RECORDS
from medroute_index.store.cases import MAX_OPEN_CASES
from medroute_index.store.live import MAX_LIVE_CONSULTATIONS
from medroute_index.store.tables import (
    FEEDBACK,
    LAST_BACKUP,
    LAST_BUILD,
    LIVE_CONSULTATIONS,
    OPEN_CASES,
    SINGLETON_KEY,
    BuildOutcome,
)
from medroute_service.peers.shared_state import SharedMetrics
from medroute_service.replica import Replica

_LATENCY_BUCKETS_SECONDS = (
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    10,
)


class Metrics:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._process_registry = registry = CollectorRegistry()
        self._process_collector: Collector = registry
        requests = Counter(
            "medroute_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        request_seconds = Histogram(
            "medroute_request_seconds",
            "From a request's arrival to its response.",
            ["route"],
            registry=registry,
            buckets=_LATENCY_BUCKETS_SECONDS,
        )
        stage_seconds = Histogram(
            "medroute_stage_seconds",
            "Time in each stage of a query.",
            ["route", "stage"],
            registry=registry,
            buckets=_LATENCY_BUCKETS_SECONDS,
        )
        decisions = Counter(
            "medroute_decisions",
            "Questions by their best verdict, urgent flag and triage flag.",
            ["decision", "value"],
            registry=registry,
        )
        self.queue_depth = Gauge(
            "medroute_queue_depth", "Queries waiting or being answered.", registry=registry
        )
        self.workers = Gauge(
            "medroute_workers", "Processes that are answering queries.", registry=registry
        )
        self._replica_registry = CollectorRegistry()
        self._replica_registry.register(_ReplicaCollector(replica))
        ProcessCollector(registry=self._replica_registry)
        # Looking up a labelled series takes longer than updating it.
        self._decisions = cache(decisions.labels)
        for decision, value in (("verdict", "duplicate"), ("urgent", "true"), ("triage", "true")):
            self._decisions(decision, value)  # An alert on a jump needs the series at zero.
        self._requests = cache(requests.labels)
        self._request_seconds = cache(request_seconds.labels)
        self._stage_seconds = cache(stage_seconds.labels)

    def share_with_peers(self, directory: Path, process_index: int) -> None:
        """Sum the request metrics over the service's HTTP processes."""
        shared_metrics = SharedMetrics(self._process_registry, directory, process_index)
        self._process_collector = shared_metrics
        self._replica.tasks.add_task("shared metrics", shared_metrics.publish_if_due)

    def render_text(self) -> bytes:
        return generate_latest(self._process_collector) + generate_latest(self._replica_registry)

    def observe_request(self, route: str, status: int, seconds: float | None) -> None:
        self._requests(route, status).inc()
        if seconds is not None:
            self._request_seconds(route).observe(seconds)

    def observe_decisions(self, decisions: Iterable[tuple[str, str]]) -> None:
        for decision in decisions:
            self._decisions(*decision).inc()

    def observe_stages(self, route: str, seconds_by_stage: Mapping[str, float]) -> None:
        for stage, seconds in seconds_by_stage.items():
            self._stage_seconds(route, stage).observe(seconds)


class _ReplicaCollector(Collector):
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        replica = self._replica
        with replica.acquire_context() as context:
            manifest, device = context.manifest, context.loaded.device
            eligible_count = context.directory.count_eligible()
        state = replica.state_cache.state
        build = state[LAST_BUILD].get(SINGLETON_KEY)

        info = GaugeMetricFamily(
            "medroute_info",
            "The served snapshot, model and device.",
            labels=["index_version", "model", "device"],
        )
        info.add_metric([manifest.version, manifest.model, device], 1)
        yield info
        yield GaugeMetricFamily(
            "medroute_snapshot_is_active",
            "0 while the snapshot served is not the one that was published.",
            manifest.version == state.publications.active,
        )
        yield GaugeMetricFamily(
            "medroute_eligible_doctors",
            "Doctors who are neither away nor at capacity.",
            eligible_count,
        )
        yield GaugeMetricFamily(
            "medroute_skipped_rows",
            "Invalid export rows that the build skipped.",
            manifest.skipped_rows,
        )
        yield from _iter_age_metric(
            "snapshot", "the build of the snapshot served", manifest.built_at
        )
        yield from _iter_age_metric(
            "newest_consultation", "its newest question", manifest.newest_consultation
        )
        yield from _iter_age_metric(
            "last_build", "the last build began or ended", build.at if build else None
        )
        backup = state[LAST_BACKUP].get(SINGLETON_KEY)
        yield from _iter_age_metric(
            "backup", "the store's last backup", backup.at if backup else None
        )
        usage = GaugeMetricFamily(
            "medroute_limit_usage", "The fraction of a table's limit in use.", labels=["table"]
        )
        usage.add_metric(
            ["live_consultations"], len(state[LIVE_CONSULTATIONS]) / MAX_LIVE_CONSULTATIONS
        )
        usage.add_metric(["open_cases"], len(state[OPEN_CASES]) / MAX_OPEN_CASES)
        usage.add_metric(["feedback"], len(state[FEEDBACK]) / MAX_FEEDBACK_RECORDS)
        yield usage

        outcomes = GaugeMetricFamily(
            "medroute_last_build", "1 for the last build's outcome.", labels=["outcome"]
        )
        for outcome in get_args(BuildOutcome):
            outcomes.add_metric([outcome], bool(build and build.outcome == outcome))
        yield outcomes

        failing = GaugeMetricFamily(
            "medroute_task_failing", "1 while a background task fails.", labels=["task"]
        )
        failures = CounterMetricFamily(
            "medroute_task_failures", "Failed attempts of background tasks.", labels=["task"]
        )
        for task, is_failing in replica.tasks.failing.items():
            failing.add_metric([task], is_failing)
            failures.add_metric([task], replica.tasks.failure_counts[task])
        yield from (failing, failures)


def _iter_age_metric(name: str, event: str, event_time: datetime | None) -> Iterator[Metric]:
    if event_time:
        seconds = time.time() - event_time.timestamp()
        yield GaugeMetricFamily(f"medroute_{name}_age_seconds", f"Time since {event}.", seconds)
