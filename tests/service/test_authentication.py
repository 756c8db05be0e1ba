import json
import re

import pytest

import medroute
from support import (
    PATIENT_TEXT_SENTINEL,
    Deployment,
    find_files_containing,
    make_auth_header,
    make_sentinel_consultation,
    run_cli,
    wait_until,
)

ROLES = [None, "monitor", "backend", "staff", "admin"]
QUERY_BODY = {"query": make_sentinel_consultation("")["question"]}
# Route: (minimum role, value of the path parameter, request body).
ROUTES = {
    "GET /healthz": (None, "", None),
    "GET /readyz": (None, "", None),
    "GET /": (None, "", None),
    "GET /docs": (None, "", None),
    "GET /openapi.json": (None, "", None),
    "GET /info": ("monitor", "", None),
    "GET /metrics": ("monitor", "", None),
    "POST /recommend": ("backend", "", QUERY_BODY),
    "POST /similar-questions": ("backend", "", QUERY_BODY),
    "GET /doctors": ("backend", "", None),
    "GET /doctors/{doctor_id}": ("backend", "d01", None),
    "PUT /doctors/{doctor_id}": ("backend", "new", {"profile": "Knee pain"}),
    "PATCH /doctors/{doctor_id}": ("backend", "d01", {"open_cases": 1}),
    "DELETE /doctors/{doctor_id}": ("backend", "d02", None),
    "PUT /consultations/{consultation_id}": (
        "backend",
        "new",
        {"question": "Why?", "answer": "No"},
    ),
    "PUT /cases/{case_id}": ("backend", "case", QUERY_BODY),
    "PATCH /cases/{case_id}": ("backend", "case", {"doctor_id": "d03"}),
    "GET /cases/{case_id}": ("backend", "case", None),
    "GET /cases": ("backend", "", None),
    "GET /reports/triage": ("backend", "", None),
    "DELETE /cases/{case_id}": ("staff", "case", None),
    "GET /consultations/{consultation_id}": ("staff", "private", None),
    "PATCH /consultations/{consultation_id}": ("staff", "private", {"retired": False}),
    "GET /retired": ("staff", "", None),
    "POST /feedback": ("staff", "", {"kind": "chosen", "doctor_id": "d01", **QUERY_BODY}),
    "DELETE /feedback/{feedback_id}": ("staff", "unknown", None),
    "DELETE /consultations/{consultation_id}": ("admin", "other", None),
}


@pytest.fixture(scope="module")
def authenticated_setup(tmp_path_factory, tiny_model):
    deployment = Deployment(tmp_path_factory.mktemp("authenticated"), tiny_model)
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    keys = {role: medroute.create_key(role, home=deployment.home) for role in ROLES[1:]}
    with deployment.start_service() as service:
        yield service, keys, deployment


@pytest.fixture(scope="module")
def keyless_service(tmp_path_factory, tiny_model):
    deployment = Deployment(tmp_path_factory.mktemp("keyless"), tiny_model)
    deployment.build_index()
    with deployment.start_service(key="") as service:
        yield service


def test_the_routes_table_covers_the_openapi_spec(authenticated_setup):
    paths = authenticated_setup[0].get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes == ROUTES.keys() - {"GET /", "GET /docs", "GET /openapi.json"}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_requires_its_minimum_role(authenticated_setup, route):
    service, keys, _ = authenticated_setup
    method, path = route.split()
    min_role, resource_id, body = ROUTES[route]
    url = re.sub("{.*}", resource_id, path)
    for role in ROLES:
        headers = make_auth_header(keys[role]) if role else {}
        response = service.request(method, url, json=body, headers=headers)
        if ROLES.index(role) >= ROLES.index(min_role):
            is_missing = resource_id == "unknown"
            assert response.status_code == 404 if is_missing else response.is_success, role
        else:
            assert response.status_code == (403 if role else 401), role
        if role not in ("staff", "admin"):
            assert PATIENT_TEXT_SENTINEL not in response.text, role


def test_the_backend_role_gets_verdicts_without_archived_text(authenticated_setup):
    service, keys, _ = authenticated_setup
    backend_result, staff_result = (
        service.post(
            "/similar-questions", json=QUERY_BODY, headers=make_auth_header(keys[role])
        ).json()
        for role in ("backend", "staff")
    )
    assert staff_result["matches"][0]["duplicate"]
    for match in staff_result["matches"]:
        del match["question"], match["answer"], match["differences"], match["feedback"]
    assert backend_result == staff_result


def test_only_a_valid_bearer_key_is_accepted_and_is_checked_before_parsing(authenticated_setup):
    service, keys, _ = authenticated_setup
    key = keys["admin"]
    prefix, key_id, _ = key.split("_")
    key_with_wrong_secret = f"{prefix}_{key_id}_{keys['monitor'].split('_')[2]}"
    for header in (
        "Bearer",
        f"Basic {key}",
        key,
        f"Bearer {key[:-1]}",
        f"Bearer {key_id}",
        f"Bearer {key_with_wrong_secret}",
    ):
        assert service.get("/info", headers={"Authorization": header}).status_code == 401
    assert service.get("/info", headers={"Authorization": b"Bearer \xff"}).status_code == 401
    assert service.get("/info", headers={"Authorization": f"bearer {key}"}).status_code == 200
    assert service.post("/recommend", content="{").status_code == 401
    assert service.get("/nowhere").headers["www-authenticate"] == "Bearer"


def test_no_secret_is_stored_listed_or_logged(authenticated_setup):
    service, keys, deployment = authenticated_setup
    service.get("/info", headers=make_auth_header(keys["admin"]))
    list_output = "".join(
        run_cli("keys", "list", "--home", deployment.home, *flags).stdout
        for flags in ([], ["--json"])
    )
    _, key_id, secret = keys["admin"].split("_")
    assert key_id in list_output
    assert key_id in service.log.read_text()
    assert secret not in list_output
    assert not find_files_containing(secret, deployment.home.parent)


def test_key_changes_need_no_restart_and_authentication_stays_required(deployment):
    deployment.build_index()
    with deployment.start_service(key="") as service:
        assert service.get("/info").status_code == 200
        key = run_cli("keys", "create", "--role", "staff", "--home", deployment.home).stdout.strip()
        wait_until(lambda: service.get("/info").status_code == 401)
        assert service.get("/info", headers=make_auth_header(key)).status_code == 200
        assert run_cli("keys", "revoke", key, "--home", deployment.home).returncode == 0
        wait_until(lambda: service.get("/info", headers=make_auth_header(key)).status_code == 401)
    with deployment.start_service() as service:
        assert service.get("/info").status_code == 401
        (deployment.home / "store.sqlite").unlink()
        wait_until(lambda: "medroute store restore" in service.log.read_text())
        assert service.get("/info").status_code == 401


def read_printed_key(service):
    match = re.search(r"shown only this once: (\S+)", service.log.read_text())
    return match and match[1]


def test_the_first_serve_prints_an_admin_key_and_keyless_callers_are_backends(keyless_service):
    assert keyless_service.get("/info").json()["role"] == "backend"
    assert keyless_service.get("/consultations/c001").status_code == 403
    assert keyless_service.delete("/consultations/c001").status_code == 403
    headers = make_auth_header(read_printed_key(keyless_service))
    assert keyless_service.get("/info", headers=headers).json()["role"] == "admin"
    assert keyless_service.get("/info", headers=make_auth_header("wrong")).status_code == 401


def test_off_loopback_every_caller_needs_the_key_which_is_printed_once(deployment):
    deployment.build_index()
    with deployment.start_service("--host", "0.0.0.0", key="") as service:
        assert service.get("/info").status_code == 401
        key = read_printed_key(service)
    with deployment.start_service("--host", "0.0.0.0", key=key) as service:
        assert service.get("/info", headers={"Host": "forum.example", "Via": "1.1 x"}).is_success
        assert not read_printed_key(service)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "forum.example"},
        {"Host": "localhost.forum.example"},
        {"Host": "127.0.0.1.forum.example:8000"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Proto": "https"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 proxy"},
        {"Origin": "https://forum.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=json.dumps,
)
def test_without_keys_proxied_and_cross_origin_requests_are_rejected(keyless_service, headers):
    for method, path in (("GET", "/doctors"), ("DELETE", "/doctors/d01")):
        response = keyless_service.request(method, path, headers=headers)
        assert response.status_code == 403
        assert "medroute keys create" in response.json()["detail"]
    assert "d01" in keyless_service.get_roster()


def test_without_keys_same_origin_requests_and_navigation_are_accepted(keyless_service):
    same_origin_headers = {
        "Host": "localhost:81",
        "Origin": "http://localhost:81",
        "Sec-Fetch-Site": "same-origin",
    }
    navigation_headers = {
        "Host": "[::1]:81",
        "Sec-Fetch-Site": "cross-site",
        "Sec-Fetch-Dest": "document",
    }
    response = keyless_service.post("/recommend", json=QUERY_BODY, headers=same_origin_headers)
    assert response.is_success
    assert keyless_service.get("/docs", headers=navigation_headers).is_success
