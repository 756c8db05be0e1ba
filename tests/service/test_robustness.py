"""Unusual, malformed and slow requests."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import medroute
from support import PATIENT_TEXT_SENTINEL, Deployment, make_sentinel_consultation

SHORT_TIMEOUT_PRELUDE = """
from medroute_service import connections
connections.REQUEST_TIMEOUT_SECONDS = 2
"""
# uvicorn answers an HTTP/1.1 request without this header with 400.
HOST_HEADER = "Host: localhost\r\n"
UNUSUAL_TEXTS = [
    "\ud800",
    "\0",
    "🤒👩‍⚕️",
    "\u202eلدي صداع",
    "<img src=x onerror=alert(1)>",
    "%s{0}\r\n",
    "\U0010ffff",
]
# A schema-valid request can still get 422: for an unknown department, a past date or blank text.
# It gets 412 for an If-Match value that is not the current ETag.
SCHEMATHESIS_CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "404", "409", "412", "422"]
[checks.negative_data_rejection]
expected-statuses = ["400", "401", "404", "405", "422"]
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory, tiny_model):
    deployment = Deployment(tmp_path_factory.mktemp("robustness"), tiny_model)
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    key = medroute.create_key("admin", home=deployment.home)
    with deployment.start_service(key=key, prelude=SHORT_TIMEOUT_PRELUDE) as service:
        yield service


def open_connection(service, initial_bytes=b""):
    connection = socket.create_connection(("127.0.0.1", service.base_url.port), timeout=30)
    connection.sendall(initial_bytes)
    return connection


def read_problem_status(connection):
    head, _, body = connection.makefile("rb").read().rpartition(b"\r\n\r\n")
    assert b"application/problem+json" in head
    return json.loads(body)["status"]


@pytest.mark.parametrize("unusual_text", UNUSUAL_TEXTS, ids=ascii)
def test_unusual_text_gets_a_response_or_a_client_error_and_is_never_echoed(service, unusual_text):
    text = f"My head hurts {PATIENT_TEXT_SENTINEL} {unusual_text}"
    requests = [
        ("POST", "/recommend", {"query": text, "exclude_doctor_ids": [text]}),
        ("POST", "/similar-questions", {"query": text}),
        ("POST", "/feedback", {"kind": "same", "query": text, "consultation_id": "private"}),
        ("POST", "/feedback", {"kind": "chosen", "query": text, "doctor_id": "d01"}),
    ]
    for method, path, body in requests:
        options = {"headers": {"Content-Type": "application/json"}}
        response = service.request(method, path, content=json.dumps(body), **options)
        has_invalid_id = unusual_text == "\ud800" and "exclude_doctor_ids" in body
        assert response.status_code == 422 if has_invalid_id else response.is_success
        for invalid_body in [
            {text: 1, **body},
            *({**body, field: value} for field in body for value in (text * 999, {text: text})),
        ]:
            response = service.request(method, path, content=json.dumps(invalid_body), **options)
            assert response.status_code in (413, 422)
            assert PATIENT_TEXT_SENTINEL not in response.text
    query_string = f"{PATIENT_TEXT_SENTINEL}={PATIENT_TEXT_SENTINEL}"
    for path in ("", "/doctors", "/consultations", "/feedback", "/assets/console"):
        for method in ("GET", "PATCH", "DELETE"):
            response = service.request(
                method, f"{path}/{PATIENT_TEXT_SENTINEL}%00%ff?{query_string}"
            )
            assert response.is_client_error
            assert PATIENT_TEXT_SENTINEL not in response.text
    assert PATIENT_TEXT_SENTINEL not in service.log.read_text() + service.get("/metrics").text


def test_slow_clients_time_out_without_blocking_other_clients(service):
    authorization = service.headers["authorization"]
    head = f"POST /recommend HTTP/1.1\r\n{HOST_HEADER}Authorization: {authorization}\r\n"
    partial_requests = [b"", b"\r\n", head.encode(), f"{head}Content-Length: 99\r\n\r\n{{".encode()]
    with ExitStack() as stack:
        connections = [
            stack.enter_context(open_connection(service, prefix))
            for prefix in partial_requests * 100
        ]
        assert service.recommend_doctors()["doctors"]
        assert {read_problem_status(connection) for connection in connections} == {408}


def test_the_connection_closes_if_the_body_arrives_after_the_rejection(service):
    head = f"POST /recommend HTTP/1.1\r\n{HOST_HEADER}Content-Length: 2\r\n\r\n"
    with open_connection(service, head.encode()) as connection:
        assert b" 401 " in connection.recv(100, socket.MSG_PEEK)
        connection.sendall(b"{}")
        assert read_problem_status(connection) == 401


@pytest.mark.parametrize(
    ("raw_request", "status"),
    [
        (f"GET /healthz HTTP/1.1\r\n{HOST_HEADER}X: {PATIENT_TEXT_SENTINEL * 2000}\r\n\r\n", 431),
        (f"GET /{PATIENT_TEXT_SENTINEL * 2000}", 431),
        (f"{PATIENT_TEXT_SENTINEL}\r\n\r\n", 400),
        (
            f"POST /docs HTTP/1.1\r\n{HOST_HEADER}"
            "Connection: close\r\nContent-Length: 9999999999\r\n\r\n",
            413,
        ),
    ],
    ids=["long header", "unterminated URL", "not HTTP", "oversized body"],
)
def test_a_request_over_a_limit_is_rejected_before_it_is_complete(service, raw_request, status):
    with open_connection(service, raw_request.encode()) as connection:
        assert read_problem_status(connection) == status
    assert PATIENT_TEXT_SENTINEL not in service.log.read_text()


def test_an_unsupported_method_gets_every_allowed_method_in_the_allow_header(service):
    assert service.post("/doctors/d01").headers["allow"] == "DELETE, GET, PATCH, PUT"


def test_schemathesis_finds_no_server_error_and_no_spec_violation(service, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{service.base_url}/openapi.json",
    ]
    command += ["--header", f"Authorization: {service.headers['authorization']}"]
    command += "--checks all --max-examples 15 --seed 0 --generation-database none".split()
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
