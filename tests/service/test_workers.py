import asyncio
import heapq
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import psutil
import pytest
from starlette.requests import ClientDisconnect

from medroute_core.system.parallel import get_cpu_count
from medroute_service.middleware.load_shedding import RejectionRateLimiter
from medroute_service.workers.jobs import JobOutput, JobResult
from medroute_service.workers.scheduler import QueryScheduler
from support import HEADACHE_DOCTOR_ID, MIGRAINE_QUERY, generate_load, wait_until


class FakeWorkerPool:
    """A pool with two slots, whose jobs are `(name, duration_seconds)` tuples."""

    slot_count = 2

    def __init__(self):
        self.completed_names = []
        self.scheduler = QueryScheduler(self, Mock(), max_wait_seconds=60)

    async def execute_job(self, job):
        name, duration_seconds = job
        await asyncio.sleep(duration_seconds)
        self.completed_names.append(name)
        return JobResult(JobOutput(name), {})

    def submit_job(self, name, duration_seconds, body_size=50, is_disconnected=False):
        queue = self.scheduler.get_queue(name, body_size)
        job = name, duration_seconds
        return self.scheduler.schedule_job(queue, job, lambda: asyncio.sleep(0, is_disconnected))


def run_concurrently(*awaitables):
    async def gather_results():
        return await asyncio.gather(*awaitables, return_exceptions=True)

    return asyncio.run(gather_results())


def test_expensive_queries_do_not_starve_cheap_ones():
    pool = FakeWorkerPool()
    expensive_jobs = [pool.submit_job(name, 0.02, 5000) for name in ["similar", "recommend"] * 20]
    run_concurrently(*expensive_jobs, *(pool.submit_job("cheap", 0) for _ in range(5)))
    assert pool.completed_names[: len(pool.completed_names) // 2].count("cheap") == 5


def test_a_failed_or_cancelled_query_releases_its_slot():
    pool = FakeWorkerPool()
    *results, last_result = run_concurrently(
        *(pool.submit_job("busy", 0.01) for _ in range(2)),
        *(pool.submit_job("failing", "not a duration") for _ in range(3)),
        *(pool.submit_job("disconnected", 0, is_disconnected=True) for _ in range(3)),
        asyncio.wait_for(pool.submit_job("cancelled", 1), 0.001),
        pool.submit_job("valid", 0),
    )
    error_types = [type(error) for error in results[2:]]
    assert error_types == [TypeError] * 3 + [ClientDisconnect] * 3 + [TimeoutError]
    assert (last_result, sorted(pool.completed_names)) == ("valid", ["busy", "busy", "valid"])
    assert pool.scheduler._occupied_slot_count == 0


@pytest.mark.parametrize("capacity", [10, 250, 2000])
def test_rejections_are_not_delayed_at_five_times_the_capacity(capacity):
    rate_limiter = RejectionRateLimiter()
    burst_times = (1000 + tenth / 10 for tenth in range(100))
    rejection_times = [now for now in burst_times for _ in range(4 * capacity // 10)]
    assert {rate_limiter.compute_delay(now, capacity) for now in rejection_times} == {0}


def test_immediate_retries_are_throttled_but_never_beyond_retry_after():
    capacity = 250
    rate_limiter, retry_times, delays = RejectionRateLimiter(), [1000.0] * 500, []
    while (now := retry_times[0]) < 1010:
        delays.append(rate_limiter.compute_delay(now, capacity))
        heapq.heapreplace(retry_times, now + delays[-1])
    assert len(delays) == pytest.approx(11 * 5 * capacity, rel=0.05)
    max_delay = max(rate_limiter.compute_delay(now, capacity) for _ in range(10_000))
    assert max_delay == pytest.approx(1)
    assert rate_limiter.compute_delay(now + 3, capacity) == 0


@pytest.fixture
def service(deployment):
    deployment.build_index()
    with deployment.start_service("--workers", 3) as service:
        wait_until(lambda: service.get_metric("medroute_workers") == 3)
        yield service


def test_an_acknowledged_update_is_visible_in_every_worker_process(service):
    with ThreadPoolExecutor(8) as executor:

        def query_concurrently():
            return list(executor.map(lambda _: service.get_recommended_ids(), range(24)))

        for available in (False, True):
            service.patch(f"/doctors/{HEADACHE_DOCTOR_ID}", json={"available": available})
            assert {HEADACHE_DOCTOR_ID in doctor_ids for doctor_ids in query_concurrently()} == {
                available
            }
        service.put("/doctors/new", json={"profile": "Migraine"})
        assert query_concurrently() == [service.get_recommended_ids()] * 24
        assert "new" in service.get_recommended_ids()
        invalid_body = {"query": MIGRAINE_QUERY, "department": "Magic"}
        responses = executor.map(lambda _: service.post("/recommend", json=invalid_body), range(24))
        assert {response.status_code for response in responses} == {422}


def test_workers_are_replaced_with_no_failed_request_and_exit_with_the_service(deployment, service):
    def list_workers():
        return set(psutil.Process(service.process.pid).children())

    with generate_load(service, service, service):
        killed_worker = list_workers().pop()
        killed_worker.kill()
        wait_until(lambda: len(list_workers() - {killed_worker}) == 2)
        old_workers, version = list_workers(), deployment.build_index().version
        wait_until(
            lambda: service.get_index_version() == version and not old_workers & list_workers()
        )
        wait_until(lambda: service.get_metric("medroute_workers") == 3)
    final_workers = list_workers()
    service.process.kill()
    wait_until(
        lambda: (
            not any(worker.is_running() and worker.status() != "zombie" for worker in final_workers)
        )
    )


def test_a_full_queue_rejects_new_queries_and_completes_the_admitted_ones(deployment, tmp_path):
    prelude = f"""
import os, time
from medroute_index.query.context import QueryContext
from medroute_service.workers import scheduler
scheduler._MIN_QUEUE_LENGTH_PER_CPU = 1
find_similar = QueryContext.find_similar
def find_similar_after_pause(self, request):
    while request.top_k == 1 and not os.path.exists({str(tmp_path / "resume")!r}):
        time.sleep(0.01)
    return find_similar(self, request)
QueryContext.find_similar = find_similar_after_pause
"""
    deployment.build_index()
    max_admitted = 2 * get_cpu_count() + 1
    env = {"MEDROUTE_LONGEST_WAIT_SECONDS": "0.001"}
    with (
        deployment.start_service(prelude=prelude, env=env) as service,
        ThreadPoolExecutor(max_admitted) as executor,
    ):

        def send_query():
            return service.post("/similar-questions", json={"query": MIGRAINE_QUERY, "top_k": 1})

        futures = []
        for depth in range(1, max_admitted + 1):
            futures.append(executor.submit(send_query))
            wait_until(lambda depth=depth: service.get_metric("medroute_queue_depth") == depth)
        rejection = send_query()
        assert (rejection.status_code, rejection.headers["retry-after"]) == (503, "1")
        assert service.get("/healthz").is_success
        (tmp_path / "resume").touch()
        assert all(future.result().is_success for future in futures)
        assert send_query().is_success
        assert service.get_metric("medroute_requests_total", status="503") == 1
