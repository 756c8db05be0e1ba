"""Background tasks, each on a thread, so that a slow download delays no revocation or erasure."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from medroute_core.errors import MedrouteError
from medroute_service.logs import describe_exception

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

type TaskStep = Callable[[], bool]
"""Returns False if it skipped its work, which does not count as recovery from a failure."""


class BackgroundTasks:
    def __init__(self, steps: Mapping[str, TaskStep]) -> None:
        self._steps = dict(steps)
        self.failing = dict.fromkeys(steps, False)
        """For each task, whether its last attempt failed."""
        self.failure_counts: Counter[str] = Counter()

    def add_task(self, task: str, step: TaskStep) -> None:
        """Call it before `run_tasks`."""
        self._steps[task], self.failing[task] = step, False

    @contextmanager
    def run_tasks(self) -> Iterator[None]:
        stop_event = threading.Event()
        for task in self._steps:
            threading.Thread(
                target=self._run_task_loop, args=(task, stop_event), daemon=True
            ).start()
        try:
            yield
        finally:
            stop_event.set()

    def _run_task_loop(self, task: str, stop_event: threading.Event) -> None:
        last_error_message = None
        while not stop_event.wait(_POLL_SECONDS):
            try:
                if self._steps[task]() and last_error_message:
                    log.info("Recovered", extra={"task": task})
                    self.failing[task], last_error_message = False, None
            except Exception as error:
                self.failing[task] = True
                self.failure_counts[task] += 1
                is_expected = isinstance(error, MedrouteError | OSError)
                message = str(error) if is_expected else describe_exception(error)
                if message != last_error_message:
                    log.error(message, extra={"task": task})
                    last_error_message = message
