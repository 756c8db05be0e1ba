"""The main process's handle to a worker process."""

import asyncio
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from medroute_index.query.context import QUERY_TABLES
from medroute_index.settings import Settings
from medroute_index.store.tables import StoreState
from medroute_service.workers import process
from medroute_service.workers.jobs import Job, JobResult

_JOB_TIMEOUT_SECONDS = 60
_SILENCE_TIMEOUT_SECONDS = 6 * process.HEARTBEAT_SECONDS
"""A process that sends no heartbeat is frozen, and the main process runs its jobs."""


class Worker:
    """A worker never reads the store: each job carries the state changes since the last job."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._sent_state = StoreState()
        self._job_ids = count()
        self._pending_jobs: dict[int, asyncio.Future[JobResult[Any] | None]] = {}
        self.snapshot_version: str | None = None
        """None until the process is ready, and after it exits or times out."""

    @property
    def pending_count(self) -> int:
        return len(self._pending_jobs)

    @classmethod
    @asynccontextmanager
    async def start_process(
        cls, snapshot_directory: Path, state: StoreState, settings: Settings, thread_count: int
    ) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            parent_socket, child_socket = socket.socketpair()
            with child_socket:
                worker = cls(*await asyncio.open_connection(sock=parent_socket))
                stack.callback(worker._writer.close)
                # A separate process group, so that Ctrl+C reaches only the main process.
                command = [sys.executable, "-P", "-m", process.__name__]
                child = subprocess.Popen(command, stdin=child_socket.fileno(), process_group=0)
            stack.push_async_callback(asyncio.to_thread, child.wait)
            stack.callback(child.kill)
            changes = worker._compute_changes(state)
            worker._send_message((snapshot_directory, settings, thread_count, changes))
            worker.snapshot_version = await worker._receive_message()
            stack.callback(asyncio.create_task(worker._receive_results()).cancel)
            yield worker

    async def execute_job[Value](
        self, job: Job[Value], state: StoreState
    ) -> JobResult[Value] | None:
        """Return None if the job failed or timed out, or if the process has exited."""
        job_id = next(self._job_ids)
        self._pending_jobs[job_id] = asyncio.get_running_loop().create_future()
        try:
            self._send_message((job_id, job, self._compute_changes(state)))
            async with asyncio.timeout(_JOB_TIMEOUT_SECONDS):
                return await self._pending_jobs[job_id]
        except TimeoutError:
            self.snapshot_version = None
            return None
        finally:
            self._pending_jobs.pop(job_id)

    def _compute_changes(self, state: StoreState) -> process.TableChanges:
        sent_state, self._sent_state = self._sent_state, state
        return {
            table.name: _diff_records(sent_state[table], state[table])
            for table in QUERY_TABLES
            if state[table] is not sent_state[table]
        }

    def _send_message(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(pickle.dumps(message))

    async def _receive_message(self) -> Any:
        byte_count = int.from_bytes(await self._reader.readexactly(process.LENGTH_PREFIX_BYTES))
        return pickle.loads(await self._reader.readexactly(byte_count))

    async def _receive_results(self) -> None:
        try:
            with suppress(OSError, EOFError):
                while True:
                    async with asyncio.timeout(_SILENCE_TIMEOUT_SECONDS):
                        self._resolve_job(*await self._receive_message())
        finally:
            self.snapshot_version = None
            for job_id in self._pending_jobs:
                self._resolve_job(job_id, None)

    def _resolve_job(self, job_id: int, result: JobResult[Any] | None) -> None:
        if (future := self._pending_jobs.get(job_id)) and not future.done():
            future.set_result(result)


def _diff_records(previous: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """Return the added and replaced records, and None for each deleted key."""
    changed = {key: record for key, record in current.items() if record is not previous.get(key)}
    return dict.fromkeys(previous.keys() - current.keys()) | changed
