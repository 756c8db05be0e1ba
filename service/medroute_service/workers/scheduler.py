"""Fair queueing of queries by route and size, with a bound on the waiting time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import perf_counter

from starlette.requests import ClientDisconnect

from medroute_core.system.parallel import get_cpu_count
from medroute_service.metrics import Metrics
from medroute_service.workers.jobs import Job
from medroute_service.workers.pool import WorkerPool

_LONG_QUERY_BYTES = 500
_MIN_QUEUE_LENGTH_PER_CPU = 16
"""A shorter queue is never full, so that a slow model does not reject an ordinary burst."""
_SMOOTHING_FACTOR = 0.05


@dataclass
class QueryQueue:
    """The waiting queries of one route and size class, which have similar costs."""

    route: str
    waiters: deque[asyncio.Future[None]] = field(default_factory=deque)
    mean_service_seconds: float = 0.005
    virtual_time: float = 0


class QueryScheduler:
    """Assigns a free slot to the queue with the lowest `virtual_time`. Not thread-safe."""

    def __init__(self, pool: WorkerPool, metrics: Metrics, max_wait_seconds: float) -> None:
        self._pool, self._metrics, self._max_wait_seconds = pool, metrics, max_wait_seconds
        self._queues: dict[tuple[str, bool], QueryQueue] = {}
        self._occupied_slot_count = self._admitted_count = 0
        self._min_virtual_time = 0.0
        metrics.queue_depth.set_function(lambda: self._admitted_count)

    def get_queue(self, route: str, byte_count: int) -> QueryQueue:
        key = route, byte_count > _LONG_QUERY_BYTES
        return self._queues.get(key) or self._queues.setdefault(key, QueryQueue(route))

    def is_full(self, queue: QueryQueue) -> bool:
        if len(queue.waiters) < _MIN_QUEUE_LENGTH_PER_CPU * get_cpu_count():
            return False
        return len(queue.waiters) > self._max_wait_seconds * self.estimate_throughput(queue)

    def estimate_throughput(self, queue: QueryQueue) -> float:
        """Return the queries per second that `queue` would get if the other queues were idle."""
        return self._pool.slot_count / queue.mean_service_seconds

    async def schedule_job[Value](
        self, queue: QueryQueue, job: Job[Value], is_disconnected: Callable[[], Awaitable[bool]]
    ) -> Value:
        queued_at, slot = perf_counter(), self._enqueue_waiter(queue)
        try:
            if not slot.done():
                await slot
                if await is_disconnected():
                    raise ClientDisconnect
            started_at = perf_counter()
            result = await self._pool.execute_job(job)
        finally:
            self._admitted_count -= 1
            self._occupied_slot_count -= not slot.cancelled()
            self._assign_slots()
        deviation = perf_counter() - started_at - queue.mean_service_seconds
        queue.mean_service_seconds += _SMOOTHING_FACTOR * deviation
        stage_seconds = {"queue": started_at - queued_at, **result.stage_seconds}
        self._metrics.observe_stages(queue.route, stage_seconds)
        self._metrics.observe_decisions(result.output.decisions)
        return result.output.value

    def _enqueue_waiter(self, queue: QueryQueue) -> asyncio.Future[None]:
        # A queue accumulates no credit while it is idle.
        queue.virtual_time = max(queue.virtual_time, self._min_virtual_time)
        queue.waiters.append(slot := asyncio.get_running_loop().create_future())
        self._admitted_count += 1
        self._assign_slots()
        return slot

    def _assign_slots(self) -> None:
        while self._occupied_slot_count < self._pool.slot_count and (
            nonempty_queues := [queue for queue in self._queues.values() if queue.waiters]
        ):
            queue = min(nonempty_queues, key=lambda queue: queue.virtual_time)
            if not (slot := queue.waiters.popleft()).cancelled():
                self._min_virtual_time = queue.virtual_time
                queue.virtual_time += queue.mean_service_seconds
                self._occupied_slot_count += 1
                slot.set_result(None)
