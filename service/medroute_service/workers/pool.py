"""The main process and its workers, which answer queries in parallel despite the GIL."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from medroute_service.peers.layout import ProcessLayout
from medroute_service.replica import Replica
from medroute_service.workers.jobs import Job, JobResult, execute_job
from medroute_service.workers.worker import Worker

log = logging.getLogger(__name__)

_GPU_THREAD_COUNT = 16
"""Queries that wait for the GPU concurrently form a batch."""
_POLL_SECONDS = 0.2
_RESTART_DELAY_SECONDS = 5


class WorkerPool:
    """The main process can run any job, so no request fails while a worker starts or dies."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        layout = ProcessLayout.from_settings(replica.workspace.settings)
        self._target_process_count = layout.pool_size
        with replica.acquire_context() as context:
            uses_gpu = context.loaded.device == "cuda"
        self._threads_per_process = _GPU_THREAD_COUNT if uses_gpu else layout.cpus_per_process
        self._executor = ThreadPoolExecutor(self._threads_per_process, "inference")
        self._has_peers = layout.http_process_count > 1
        self._local_job_count = 0
        self._workers: list[Worker] = []

    @property
    def process_count(self) -> int:
        return 1 + len(self._list_ready_workers())

    @property
    def slot_count(self) -> int:
        """One extra slot per process, so that a thread that finishes has a query waiting."""
        return (self._threads_per_process + 1) * self.process_count

    async def execute_job[Value](self, job: Job[Value]) -> JobResult[Value]:
        worker = min(
            self._list_ready_workers(), key=lambda worker: worker.pending_count, default=None
        )
        if worker and self._local_job_count and worker.pending_count <= self._local_job_count:
            result = await worker.execute_job(job, self._replica.state)
            if result is not None:
                return result
        self._local_job_count += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._executor, self._execute_locally, job)
        finally:
            self._local_job_count -= 1

    def _execute_locally[Value](self, job: Job[Value]) -> JobResult[Value]:
        are_workers_idle = not any(worker.pending_count for worker in self._workers)
        is_only_job = self._local_job_count == 1 and are_workers_idle and not self._has_peers
        with self._replica.acquire_context() as context:
            return execute_job(job, context, use_all_cpus=is_only_job)

    def _list_ready_workers(self) -> list[Worker]:
        version = self._replica.snapshot_version
        return [worker for worker in self._workers if worker.snapshot_version == version]

    @asynccontextmanager
    async def supervise_workers(self) -> AsyncIterator[None]:
        worker_count = self._target_process_count - 1
        supervisors = [asyncio.create_task(self._supervise_worker()) for _ in range(worker_count)]
        try:
            yield
        finally:
            for supervisor in supervisors:
                supervisor.cancel()
            await asyncio.gather(*supervisors, return_exceptions=True)

    async def _supervise_worker(self) -> None:
        """Start a new worker for each snapshot, so that a switch frees all of its memory."""
        while True:
            version = self._replica.snapshot_version
            with suppress(OSError, EOFError):
                async with self._start_worker() as worker:
                    await self._register_until_stale(worker)
            if self._replica.snapshot_version == version:
                log.warning("A worker process stopped, and will be replaced")
                await asyncio.sleep(_RESTART_DELAY_SECONDS)

    def _start_worker(self) -> AbstractAsyncContextManager[Worker]:
        """Not a coroutine, whose frame would reference the context for the worker's lifetime."""
        settings = self._replica.workspace.settings
        with self._replica.acquire_context() as context:
            directory = context.loaded.snapshot.directory
            return Worker.start_process(
                directory, context.state, settings, self._threads_per_process
            )

    async def _register_until_stale(self, worker: Worker) -> None:
        self._workers.append(worker)
        try:
            while worker in self._list_ready_workers():
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._workers.remove(worker)
