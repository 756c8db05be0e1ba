"""An HTTP process other than the main one. It reads its configuration from stdin."""

import os
import pickle
import signal
import socket
import sys
import threading

from medroute_index.workspace import Workspace
from medroute_service.logs import enable_json_logging
from medroute_service.peers.supervisor import PeerConfig
from medroute_service.server import DrainingServer, create_replica


def terminate_on_eof() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def run_peer(config: PeerConfig) -> None:
    threading.Thread(target=terminate_on_eof, daemon=True).start()
    with enable_json_logging(), socket.socket(fileno=config.listener_descriptor) as listener:
        replica = create_replica(Workspace(config.settings), listener)
        DrainingServer(replica, config).run_with_tasks(listener)


if __name__ == "__main__":
    run_peer(pickle.load(sys.stdin.buffer))
