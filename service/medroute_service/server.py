"""Runs the app on uvicorn."""

import errno
import logging
import math
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

import uvicorn

from medroute_core.errors import SetupError
from medroute_core.schemas.device import Device
from medroute_index.operations.keys import create_initial_key
from medroute_index.settings import Settings
from medroute_index.store.tables import Role
from medroute_index.workspace import Workspace
from medroute_service.app import create_app
from medroute_service.connections import LimitedProtocol, configure_connection_limits
from medroute_service.logs import enable_json_logging
from medroute_service.peers.layout import ProcessLayout
from medroute_service.peers.supervisor import PeerConfig, PeerSupervisor
from medroute_service.replica import Replica

log = logging.getLogger(__name__)

_GRACEFUL_SHUTDOWN_SECONDS = 20
_KEEP_ALIVE_SECONDS = 130
"""Longer than a proxy's (Caddy: 120), which could otherwise send a POST on a closing connection."""


def serve(
    host: str | None = None,
    port: int | None = None,
    *,
    home: str | Path | None = None,
    device: Device | None = None,
    urgent_signs: str | Path | None = None,
    workers: int | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve the active snapshot until interrupted. `on_ready` is called with the service's URL."""
    settings = Settings.from_overrides(
        host=host, port=port, home=home, device=device, urgent_signs=urgent_signs, workers=workers
    )
    run_server(settings, "backend", on_ready)


def run_server(
    settings: Settings, keyless_role: Role, on_ready: Callable[[str], None] | None
) -> None:
    """A caller with no key gets `keyless_role`, on loopback and until keys become mandatory."""
    workspace = Workspace(settings)
    with enable_json_logging(), bind_socket(settings) as listener, ExitStack() as stack:
        address, port = listener.getsockname()[:2]
        local_role = keyless_role if ip_address(address).is_loopback else None
        replica = create_replica(workspace, listener)
        if local_role != "admin" and (token := create_initial_key(workspace.state_cache)):
            print(f"Created an admin key, which is shown only this once: {token}", flush=True)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

        def report_ready() -> None:
            with replica.acquire_context() as context:
                version, device = context.manifest.version, context.loaded.device
            log.info("Serving", extra={"url": url, "index_version": version, "device": device})
            if on_ready:
                on_ready(url)

        configure_connection_limits(listener)
        peer_indices = range(1, ProcessLayout.from_settings(settings).http_process_count)
        directory = Path(stack.enter_context(TemporaryDirectory())) if peer_indices else None
        config = PeerConfig(settings, local_role, listener.fileno(), directory)
        peers = PeerSupervisor([replace(config, process_index=index) for index in peer_indices])
        with peers.run_peers():
            DrainingServer(replica, config, report_ready, peers.stop_peers).run_with_tasks(listener)
        log.info("Stopped")


def create_replica(workspace: Workspace, listener: socket.socket) -> Replica:
    return Replica(workspace, f"{socket.gethostname()}:{listener.getsockname()[1]}")


class DrainingServer(uvicorn.Server):
    """After SIGTERM, serves for `drain_seconds` with /readyz failing, for load balancers."""

    def __init__(
        self,
        replica: Replica,
        peer_config: PeerConfig,
        on_ready: Callable[[], None] = lambda: None,
        on_drain: Callable[[], None] = lambda: None,
    ) -> None:
        config = uvicorn.Config(
            create_app(replica, peer_config),
            log_config=None,
            access_log=False,  # It would log any patient text that a client put in the URL.
            proxy_headers=False,
            server_header=False,
            http=LimitedProtocol,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._replica, self._on_ready, self._on_drain = replica, on_ready, on_drain
        self._stop_at = math.inf

    def run_with_tasks(self, listener: socket.socket) -> None:
        with self._replica.run_tasks():
            self.run([listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig != signal.SIGTERM:
            return super().handle_exit(sig, frame)
        self._replica.draining = True
        drained_at = time.monotonic() + self._replica.workspace.settings.drain_seconds
        self._stop_at = min(self._stop_at, drained_at)
        return None

    async def on_tick(self, counter: int) -> bool:
        if self._replica.draining:
            self._on_drain()
        return await super().on_tick(counter) or time.monotonic() >= self._stop_at


def bind_socket(settings: Settings) -> socket.socket:
    """Bind the port without listening, so that connections are refused until the server starts."""
    endpoint = f"{settings.host}:{settings.port}"
    try:
        family, *_, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        return listener
    except socket.gaierror, UnicodeError:
        raise SetupError(f"can't listen on {endpoint}: no such host") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"{endpoint} is in use; choose another port with --port") from None
        raise SetupError(f"can't listen on {endpoint}: {os.strerror(error.errno or 0)}") from None
