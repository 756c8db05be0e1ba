"""A worker process. Its stdin is a socket to the main process, and it exits on EOF."""

import gc
import logging
import pickle
import socket
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from medroute_core.system.parallel import limit_to_one_thread
from medroute_index.query.context import QueryContext
from medroute_index.snapshots.snapshot import Snapshot
from medroute_index.store.tables import StoreState
from medroute_service.memory import trim_heap
from medroute_service.workers.jobs import Job, execute_job

LENGTH_PREFIX_BYTES = 4
HEARTBEAT_SECONDS = 0.5

type TableChanges = Mapping[str, Mapping[str, Any]]
"""Records by table name and key, with None for a deleted record."""


def serve_jobs(connection: socket.socket) -> None:
    reader, write_lock = connection.makefile("rb"), threading.Lock()

    def send_message(message: object) -> None:
        content = pickle.dumps(message)
        with write_lock:
            connection.sendall(len(content).to_bytes(LENGTH_PREFIX_BYTES) + content)

    def run_job(job_id: int, job: Job[Any], context: QueryContext) -> None:
        try:
            send_message((job_id, execute_job(job, context)))
        except Exception:  # The main process then reruns the job and reports the error.
            send_message((job_id, None))

    def send_heartbeats() -> None:
        with suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_SECONDS)
                send_message((None, None))

    snapshot_directory, settings, thread_count, changes = pickle.load(reader)
    with Snapshot(snapshot_directory, None) as snapshot:
        state = StoreState(snapshot.manifest.store).with_changes(changes)
        context = QueryContext.from_snapshot(snapshot, state, settings)
        with limit_to_one_thread():
            context.warm_up()
        trim_heap()
        gc.freeze()
        send_message(context.manifest.version)
        threading.Thread(target=send_heartbeats, daemon=True).start()
        executor = ThreadPoolExecutor(thread_count)
        while True:
            job_id, job, changes = pickle.load(reader)
            if changes:
                context = context.with_state(context.state.with_changes(changes))
            executor.submit(run_job, job_id, job, context)


if __name__ == "__main__":
    logging.disable()  # The main process has already logged the same messages, as JSON.
    with suppress(EOFError, ConnectionError):
        serve_jobs(socket.socket(fileno=sys.stdin.fileno()))
