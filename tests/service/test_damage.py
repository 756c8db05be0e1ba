"""A running service's response to a damaged snapshot, a frozen worker and a killed build."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from support import build_command_line, wait_until


def zero_texts(deployment, version):
    path = deployment.home / "snapshots" / version / "texts/00000.jsonl"
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def test_a_damaged_snapshot_is_replaced_or_else_fails_readiness(deployment):
    first, second = (deployment.build_index().version for _ in range(2))
    body = {"query": deployment.consultations[0]["question"]}
    with deployment.start_service() as service:
        zero_texts(deployment, second)
        wait_until(lambda: service.get_index_version() == first)
        assert service.post("/similar-questions", json=body).json()["matches"]
        assert service.get("/info").json()["active_version"] == second
        zero_texts(deployment, first)
        assert service.post("/similar-questions", json=body).status_code == 503
        assert service.get("/readyz").status_code == 503
        assert "The served snapshot is damaged" in service.log.read_text()
        third = deployment.build_index().version
        wait_until(lambda: service.get_index_version() == third)
        assert service.get("/readyz").status_code == 200


def test_a_frozen_worker_is_replaced_and_a_killed_build_shows_as_failed(deployment):
    deployment.build_index()
    with deployment.start_service("--workers", 2) as service:
        wait_until(lambda: service.get_metric("medroute_workers") == 2)
        (worker,) = psutil.Process(service.process.pid).children()
        worker.send_signal(signal.SIGSTOP)
        start_time = time.monotonic()
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: service.recommend_doctors(), range(20)))
        assert time.monotonic() - start_time < 50  # The job timeout, 60 s, was not needed.
        wait_until(lambda: not worker.is_running())

        prelude = """
import os
from medroute_index.building import build
build.copy_model = lambda *_: os.kill(os.getpid(), 9)
"""
        command = build_command_line(*deployment.get_build_arguments(), prelude=prelude)
        assert subprocess.run(command).returncode == -signal.SIGKILL
        wait_until(lambda: service.get("/info").json()["last_build"]["outcome"] == "failed")
        assert "killed" in service.get("/info").json()["last_build"]["reason"]
