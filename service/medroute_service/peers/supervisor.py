"""Starts, restarts and stops the HTTP processes other than the main one."""

import logging
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from medroute_index.settings import Settings
from medroute_index.store.tables import Role

log = logging.getLogger(__name__)

_RESTART_DELAY_SECONDS = 5


@dataclass(frozen=True)
class PeerConfig:
    settings: Settings
    keyless_role: Role | None
    listener_descriptor: int
    shared_directory: Path | None
    """None if the service has only one HTTP process."""
    process_index: int = 0


class PeerSupervisor:
    """A peer drains and exits when its stdin closes, which also happens if this process dies."""

    def __init__(self, configs: list[PeerConfig]) -> None:
        self._configs = configs
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._stop_event, self._lock = threading.Event(), threading.Lock()

    @contextmanager
    def run_peers(self) -> Iterator[None]:
        threads = [
            threading.Thread(target=self._supervise_peer, args=[config]) for config in self._configs
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stop_peers()
            for thread in threads:
                thread.join()

    def stop_peers(self) -> None:
        with self._lock:
            self._stop_event.set()
            for process in self._processes.values():
                if process.stdin:
                    process.stdin.close()

    def _supervise_peer(self, config: PeerConfig) -> None:
        while process := self._start_peer(config):
            process.wait()
            if not self._stop_event.is_set():
                log.warning("An HTTP process stopped, and will be replaced")
                self._stop_event.wait(_RESTART_DELAY_SECONDS)

    def _start_peer(self, config: PeerConfig) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if self._stop_event.is_set():
                return None
            self._processes[config.process_index] = process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.process"],
                stdin=subprocess.PIPE,
                bufsize=0,
                pass_fds=[config.listener_descriptor],
                process_group=0,  # Ctrl+C reaches only the main process.
            )
            if process.stdin:
                process.stdin.write(pickle.dumps(config))
            return process
