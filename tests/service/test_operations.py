import itertools
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

import medroute
from medroute_core.system.locks import DirectoryLock
from support import (
    PATIENT_TEXT_SENTINEL,
    find_files_containing,
    flip_byte,
    generate_load,
    make_sentinel_consultation,
    wait_until,
)

ALERTS_PATH = Path(__file__).parents[2] / "ops" / "alerts.yml"


def test_switches_and_rollbacks_under_load_fail_no_request_and_mix_no_versions(deployment):
    rows, prefix_by_version = deployment.consultations, {}

    def build_tagged_index():
        id_prefix = f"{len(prefix_by_version)}:"
        deployment.consultations = [
            {**row, "consultation_id": id_prefix + row["consultation_id"]} for row in rows
        ]
        prefix_by_version[version := deployment.build_index().version] = id_prefix
        return version

    def has_response_from(version, start_index):
        return any(response["index_version"] == version for response in responses[start_index:])

    build_tagged_index()
    with deployment.start_service() as service, generate_load(service) as responses:
        for step in range(9):
            if step % 3 == 2:
                version = medroute.rollback(home=deployment.home).version
            else:
                version = build_tagged_index()
            wait_until(partial(has_response_from, version, len(responses)))
    for response in responses:
        cited_prefixes = re.findall(r'"consultation_id": "(\d+:)', json.dumps(response))
        assert set(cited_prefixes) == {prefix_by_version[response["index_version"]]}
    assert len(deployment.list_snapshot_directories()) <= 4


def make_pause_prelude(method_name, paused_marker, resume_marker):
    """Return a prelude that pauses a serving replica before each call of `method_name`.

    The replica creates `paused_marker`, then waits until `resume_marker` exists. SIGSTOP is no
    alternative, because the process might be holding the store's lock.
    """
    return f"""
import pathlib, time
from medroute_service.replica import Replica
original_method = Replica.{method_name}
def call_after_pause(self, *args):
    if hasattr(self, "_context_holder"):
        pathlib.Path({str(paused_marker)!r}).touch()
        while not pathlib.Path({str(resume_marker)!r}).exists():
            time.sleep(0.01)
    return original_method(self, *args)
Replica.{method_name} = call_after_pause
"""


def test_a_corrupt_snapshot_is_never_served(deployment, tmp_path):
    paused_marker, resume_marker = tmp_path / "paused", tmp_path / "resume"
    intact_version = deployment.build_index().version
    prelude = make_pause_prelude("_switch_snapshot", paused_marker, resume_marker)
    with deployment.start_service(prelude=prelude) as service, generate_load(service) as responses:
        wait_until(paused_marker.exists)
        corrupt_version = deployment.build_index().version
        flip_byte(deployment.home / "snapshots" / corrupt_version / "texts" / "00000.jsonl", 50)
        resume_marker.touch()
        wait_until(lambda: service.get_metric("medroute_task_failing", task="snapshot"))
        assert not service.get_metric("medroute_snapshot_is_active")
        with deployment.start_service() as restarted:
            assert restarted.get_index_version() == intact_version
        medroute.rollback(home=deployment.home)
        wait_until(lambda: not service.get_metric("medroute_task_failing"))
    assert {response["index_version"] for response in responses} == {intact_version}


def test_a_snapshot_that_is_rolled_back_while_it_loads_is_not_served(deployment, tmp_path):
    paused_marker, resume_marker = tmp_path / "paused", tmp_path / "resume"
    deployment.build_index()
    with deployment.start_service(
        prelude=make_pause_prelude("_load_context", paused_marker, resume_marker)
    ) as service:
        rolled_back_version = deployment.build_index().version
        wait_until(paused_marker.exists)
        medroute.rollback(home=deployment.home)
        wait_until(lambda: service.get_metric("medroute_snapshot_is_active"))
        resume_marker.touch()
        next_version = deployment.build_index().version
        wait_until(lambda: service.get_index_version() == next_version)
    assert rolled_back_version not in service.log.read_text()


def test_a_replaced_snapshot_is_unlocked_without_garbage_collection(deployment):
    # The prelude leaks every Snapshot, so reference counting cannot release its lock either.
    prelude = """
import gc
from medroute_index.snapshots.snapshot import Snapshot
gc.disable()
leaked_snapshots, original_init = [], Snapshot.__init__
def initialize_and_leak(self, *args, **kwargs):
    leaked_snapshots.append(self)
    original_init(self, *args, **kwargs)
Snapshot.__init__ = initialize_and_leak
"""

    def is_locked(version):
        lock = DirectoryLock.try_acquire_exclusive(deployment.home / "snapshots" / version)
        if lock:
            lock.release_lock()
        return lock is None

    old_version = deployment.build_index().version
    with (
        deployment.start_service("--workers", 2, prelude=prelude) as service,
        generate_load(service),
    ):
        wait_until(lambda: service.get_metric("medroute_workers") == 2)
        assert is_locked(old_version)
        new_version = deployment.build_index().version
        wait_until(lambda: service.get_index_version() == new_version)
        wait_until(lambda: not is_locked(old_version))
        assert is_locked(new_version)


def test_an_erasure_applies_immediately_and_purges_the_text_from_every_file(deployment):
    deployment.consultations += [make_sentinel_consultation("a"), make_sentinel_consultation("b")]
    deployment.build_index()
    deployment.build_index()
    body = {"query": make_sentinel_consultation("")["question"], "top_k": 100}
    with deployment.start_service() as service, generate_load(service):
        assert PATIENT_TEXT_SENTINEL in service.get("/consultations/a").json()["turns"][0]["text"]
        assert service.delete("/consultations/a?everycopy=true").status_code == 422
        erasure = service.delete("/consultations/a?every_copy=true").json()
        assert erasure == {"consultation_ids": ["a", "b"], "found": True}
        assert service.get("/consultations/b").status_code == 404
        for path in ("/recommend", "/similar-questions"):
            assert not re.search('"consultation_id":"[ab]"', service.post(path, json=body).text)
        wait_until(lambda: not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home))


def test_every_acknowledged_write_survives_sigkill(deployment):
    deployment.build_index()
    acknowledged = {"put": [], "erased": [], "counts": [0]}

    def send_write(service, kind, sequence_number):
        return {
            "put": lambda: service.put(
                f"/doctors/{sequence_number}", json={"profile": "Knee pain"}
            ),
            "erased": lambda: service.delete(f"/consultations/{sequence_number}"),
            "counts": lambda: service.patch("/doctors/d01", json={"open_cases": sequence_number}),
        }[kind]()

    def write_until_disconnected(service, kind, counter):
        with pytest.raises(httpx.TransportError):  # noqa: PT012
            for sequence_number in counter:
                send_write(service, kind, sequence_number).raise_for_status()
                acknowledged[kind].append(sequence_number)

    counters = {kind: itertools.count(1) for kind in acknowledged}
    for min_write_count in (5, 12, 20):
        with deployment.start_service() as service, ThreadPoolExecutor() as executor:
            writers = [
                executor.submit(write_until_disconnected, service, *pair)
                for pair in counters.items()
            ]
            wait_until(lambda: min(map(len, acknowledged.values())) >= min_write_count)  # noqa: B023
            service.process.kill()
        for writer in writers:
            writer.result()

    deployment.consultations += [
        make_sentinel_consultation(str(sequence_number))
        for sequence_number in acknowledged["erased"]
    ]
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)
    with deployment.start_service() as service:
        assert set(map(str, acknowledged["put"])) <= set(service.get_roster())
        assert service.get_roster()["d01"]["open_cases"] >= acknowledged["counts"][-1]


def test_sigterm_fails_readiness_then_drains_requests_in_flight(deployment):
    deployment.build_index()
    body = b'{"query": "My knee hurts"}'
    head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with deployment.start_service(env={"MEDROUTE_DRAIN_SECONDS": "5"}) as service:
        address = service.base_url.host, service.base_url.port
        with socket.create_connection(address) as slow_connection:
            slow_connection.sendall(
                f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:5]
            )
            service.process.terminate()
            wait_until(lambda: service.get("/readyz").status_code == 503)
            assert service.get("/healthz").headers["connection"] == "close"
            assert service.recommend_doctors()["doctors"]

            def is_listener_closed():
                with socket.socket() as probe:
                    return probe.connect_ex(address)

            wait_until(is_listener_closed)
            slow_connection.sendall(body[5:])
            assert slow_connection.recv(100).startswith(b"HTTP/1.1 200")
        assert service.process.wait(30) == 0
    assert not medroute.list_snapshots(home=deployment.home)[0].replicas


def test_metrics_and_logs_record_requests_without_their_content(deployment):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    deployment.consultations += [
        make_sentinel_consultation("new", asked_at=yesterday.isoformat()),
        make_sentinel_consultation("mistyped", asked_at="2999-01-01"),
    ]
    deployment.build_index()
    with deployment.start_service() as service:
        for path in ("/recommend", "/similar-questions"):
            service.post(
                path,
                json={"query": PATIENT_TEXT_SENTINEL},
                headers={"X-Request-ID": PATIENT_TEXT_SENTINEL},
            )
        for path in (
            f"/{PATIENT_TEXT_SENTINEL}",
            f"/consultations/{PATIENT_TEXT_SENTINEL}",
            f"/doctors?q={PATIENT_TEXT_SENTINEL}",
        ):
            service.get(path)
        traced_response = service.get("/info", headers={"X-Request-ID": "0123-4567-89ab"})
        assert traced_response.headers["x-request-id"] == "0123-4567-89ab"

        assert service.get_metric("medroute_requests_total", status="404") == 2
        assert service.get_metric("medroute_stage_seconds_count", stage="encode") == 2
        assert service.get_metric("medroute_info", device=traced_response.json()["device"]) == 1
        age_seconds = service.get_metric("medroute_newest_consultation_age_seconds")
        assert age_seconds == pytest.approx(86400, abs=600)
        assert service.get_metric("medroute_last_build", outcome="published") == 1
        for outcome, data_directory in (
            ("failed", deployment.home / "missing"),
            ("refused", deployment.data),
        ):
            (deployment.data / "doctors.jsonl").write_text("\n")
            with pytest.raises(medroute.MedrouteError):
                medroute.build_index(data_directory, home=deployment.home)
            wait_until(lambda: service.get_metric("medroute_last_build", outcome=outcome))  # noqa: B023
        medroute.backup_store(deployment.home / "backup.json", home=deployment.home)
        wait_until(lambda: service.get_metric("medroute_backup_age_seconds"))
        metrics_text = service.get("/metrics").text

    records = [json.loads(line) for line in service.log.read_text().splitlines()]
    (record,) = [record for record in records if record.get("request_id") == "0123-4567-89ab"]
    assert (record["route"], record["status"]) == ("GET /info", 200)
    assert PATIENT_TEXT_SENTINEL not in metrics_text + service.log.read_text()

    rules = yaml.safe_load(ALERTS_PATH.read_text())["groups"][0]["rules"]
    alert_metrics = {name for rule in rules for name in re.findall(r"medroute_\w+", rule["expr"])}
    assert alert_metrics <= set(re.findall(r"^medroute_\w+", metrics_text, re.MULTILINE))
    runbook = (ALERTS_PATH.parents[1] / "docs" / "operations.md").read_text()
    assert [rule["alert"] for rule in rules if rule["alert"] not in runbook] == []
