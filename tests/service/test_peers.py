"""A service with several HTTP processes on one port."""

import signal

import psutil
import pytest

from medroute_index.settings import Settings
from medroute_service.peers import layout
from support import ServiceClient, wait_until


@pytest.mark.parametrize(
    ("cpu_count", "expected"), [(2, (1, 2, 1)), (16, (4, 4, 1)), (64, (4, 4, 4))]
)
def test_the_number_of_http_processes_grows_with_the_cores(cpu_count, expected, monkeypatch):
    monkeypatch.setattr(layout, "get_cpu_count", lambda: cpu_count)
    assert layout.ProcessLayout.from_settings(Settings()) == expected


def test_http_processes_share_writes_and_metrics_and_stop_together(deployment):
    deployment.build_index()
    environment = {"MEDROUTE_WORKERS": "2", "MEDROUTE_HTTP_PROCESSES": "2"}
    with deployment.start_service(env=environment) as service:
        wait_until(lambda: service.get_metric("medroute_workers") == 2)
        main = psutil.Process(service.process.pid)
        (peer,) = main.children()
        options = {"base_url": service.base_url, "headers": service.headers, "trust_env": False}
        with ServiceClient(**options) as main_client, ServiceClient(**options) as peer_client:
            for client, paused in ((main_client, peer), (peer_client, main)):
                paused.suspend()  # The other process then accepts the client's connection.
                client.get("/healthz", timeout=60)
                paused.resume()
            for is_available in (False, True) * 3:
                main_client.patch("/doctors/d13", json={"available": is_available})
                assert ("d13" in peer_client.get_recommended_ids()) == is_available
        wait_until(
            lambda: service.get_metric("medroute_requests_total", route="POST /recommend") == 6
        )
        main.send_signal(signal.SIGTERM)
        assert service.process.wait(60) == 0
        assert not peer.is_running()
