"""Cases over HTTP, on two replicas that share a store."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import medroute
from medroute_index.settings import Settings
from medroute_index.store.cases import iter_case_expiries
from medroute_index.store.tables import CLOSED_CASES, OPEN_CASES
from medroute_index.workspace import Workspace
from servers import RedisServer
from support import (
    PATIENT_TEXT_SENTINEL,
    Deployment,
    find_files_containing,
    run_cli,
    wait_until,
)

EMERGENCY = "I took 30 paracetamol tablets an hour ago"


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def cluster(request, tmp_path_factory, tiny_model):
    directory = tmp_path_factory.mktemp("cases")
    with ExitStack() as stack:
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        if request.param == "redis":
            server = stack.enter_context(RedisServer(directory / "redis"))
            monkeypatch.setenv("MEDROUTE_REDIS_URL", server.url)
        deployment = Deployment(directory, tiny_model, every=1)
        deployment.build_index()
        key = medroute.create_key("admin", home=deployment.home)
        environment = {"MEDROUTE_DEFAULT_CAPACITY": "3"}
        services = [
            stack.enter_context(deployment.start_service(key=key, env=environment))
            for _ in range(2)
        ]
        questions = [row["question"] for row in deployment.consultations if row["answer"]]
        results = ((query, services[0].recommend_doctors(query)) for query in questions[:12])
        ordinary = [
            query for query, flags in results if not (flags["needs_triage"] or flags["urgent"])
        ]
        yield SimpleNamespace(
            deployment=deployment, home=deployment.home, services=services, questions=ordinary
        )


@pytest.fixture
def service(cluster):
    """The first replica. The test's cases are deleted afterwards."""
    yield cluster.services[0]
    state = Workspace.from_directory(cluster.home).state_cache.update_state(
        lambda state: [
            table.make_update(key, None)
            for table in (OPEN_CASES, CLOSED_CASES)
            for key in state[table]
        ]
    )
    assert not state[OPEN_CASES]
    wait_until(lambda: not any(each.get("/info").json()["open_cases"] for each in cluster.services))


def put_case(service, case_id, query, **fields):
    return (
        service.put(f"/cases/{case_id}", json={"query": query, **fields}).raise_for_status().json()
    )


def patch_case(service, case_id, **fields):
    return service.patch(f"/cases/{case_id}", json=fields).raise_for_status().json()


def test_a_case_is_judged_assigned_and_safe_to_repeat(cluster, service):
    query = cluster.questions[0]
    body = {"query": query, "assign": True}
    first, repeat = (each.put("/cases/1", json=body) for each in cluster.services)
    assert (first.status_code, repeat.status_code, first.json()) == (201, 200, repeat.json())
    match = service.post("/similar-questions", json={"query": query}).json()["matches"][0]
    expected = {
        "status": "assigned",
        "doctor_id": service.get_recommended_ids(query)[0],
        "urgent": False,
        "verdict": match["verdict"],
        "consultation_id": match["consultation_id"],
    }
    assert expected.items() <= first.json().items()
    assert service.get_roster()[expected["doctor_id"]]["assigned_cases"] == 1
    assert service.put("/cases/1", json={"query": "Another question"}).status_code == 409
    assert service.get_metric("medroute_decisions_total", decision="triage", value="false") > 0


def test_concurrent_assignments_never_pass_capacity(cluster, service):
    department = service.recommend_doctors(cluster.questions[0])["doctors"][0]["department"]
    roster = service.get_roster().values()
    doctor_ids = [doctor["doctor_id"] for doctor in roster if doctor["department"] == department]

    def assign_case(index):
        replica = cluster.services[index % 2]
        put_case(replica, index, cluster.questions[0], assign=index % 3 > 0, department=department)
        if index % 3 == 0:
            response = replica.patch(f"/cases/{index}", json={"doctor_id": doctor_ids[0]})
            assert response.status_code in (200, 409)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(assign_case, range(3 * len(doctor_ids) + 12)))
    cases = Workspace.from_directory(cluster.home).state_cache.state[OPEN_CASES].values()
    loads = Counter(case.doctor_id for case in cases if case.doctor_id)
    assert (max(loads.values()), loads.keys() <= set(doctor_ids)) == (3, True)
    wait_until(lambda: doctor_ids[0] not in service.get_recommended_ids())


def test_the_queue_pages_urgent_cases_first_and_then_the_oldest(cluster, service):
    for index, query in enumerate(cluster.questions[:3]):
        put_case(service, index, query)
    assert put_case(service, "unreadable", "ひざが痛いです", assign=True)["status"] == "waiting"
    assert put_case(service, "urgent", EMERGENCY)["urgent"]
    for case_id in ("urgent", "1"):
        patch_case(service, case_id, doctor_id="d01")

    def list_ids(**options):
        page = service.get("/cases", params={"limit": 2, **options}).raise_for_status().json()
        later_ids = list_ids(**options | {"after": page["next"]}) if page["next"] else []
        return [case["case_id"] for case in page["cases"]] + later_ids

    assert list_ids() == ["urgent", "0", "1", "2", "unreadable"]
    assert list_ids(needs_staff=True) == ["urgent", "0", "2", "unreadable"]
    assert list_ids(newest_first=True) == ["urgent", "unreadable", "2", "1", "0"]
    assert list_ids(status="assigned") == ["urgent", "1"]
    assert service.get("/cases", params={"after": "x"}).status_code == 422
    assert "needs_staff" in service.get("/cases", params={"state": "x"}).json()["detail"]


def test_a_declined_case_goes_to_the_next_doctor_and_stale_writes_are_refused(cluster, service):
    case = put_case(service, 1, cluster.questions[0], assign=True)
    headers = {"If-Match": case["etag"]}
    first, repeat = (
        each.patch("/cases/1", json={"outcome": "declined"}, headers=headers)
        for each in cluster.services
    )
    assert first.json()["doctor_id"] not in (None, case["doctor_id"])
    assert (first.json()["passed_doctor_ids"], repeat.status_code) == ([case["doctor_id"]], 412)
    assert patch_case(service, 1, outcome="answered") == patch_case(service, 1, outcome="answered")
    assert service.patch("/cases/1", json={"doctor_id": "d01"}).status_code == 409
    assert not any(doctor["assigned_cases"] for doctor in service.get_roster().values())


def test_an_assignment_times_out_and_a_closed_case_loses_its_text(cluster, service):
    for case_id in ("lost", "old"):
        put_case(
            service, case_id, f"{cluster.questions[0]} {PATIENT_TEXT_SENTINEL * (case_id == 'old')}"
        )
        patch_case(service, case_id, doctor_id="d01")
    patch_case(service, "old", outcome="closed")
    workspace, now = Workspace.from_directory(cluster.home), datetime.now(UTC)
    assert not list(iter_case_expiries(Settings(), workspace.state_cache.state))
    workspace.state_cache.update_state(
        lambda state: [
            table.make_update(key, state[table][key].model_copy(update={field: now - age}))
            for table, key, field, age in (
                (OPEN_CASES, "lost", "assigned_at", timedelta(hours=24)),
                (CLOSED_CASES, "old", "closed_at", timedelta(days=30)),
            )
        ]
    )
    wait_until(lambda: service.get("/cases/lost").json()["status"] == "waiting")
    wait_until(lambda: service.get("/cases/old").json()["query"] is None)
    wait_until(lambda: not find_files_containing(PATIENT_TEXT_SENTINEL, cluster.home.parent))


def test_a_case_is_masked_and_an_erased_one_stays_erased(cluster, service):
    query = f"Why {PATIENT_TEXT_SENTINEL}? Call me on 415-555-0132"
    assert put_case(service, "erased", query)["query"].endswith("on [phone]")
    assert service.delete("/cases/erased").status_code == 204
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, cluster.home.parent)
    assert service.get("/cases/erased").status_code == 404
    assert cluster.services[1].put("/cases/erased", json={"query": query}).status_code == 409


def test_outcomes_are_reported_and_exported_for_training(cluster, service, tmp_path):
    for index in range(3):
        put_case(
            service,
            f"new{index}",
            "Is it safe to take a tablet with my tea in the morning &lt;script&gt;",
        )
    doctor_id = put_case(service, "answered", cluster.questions[0], assign=True)["doctor_id"]
    put_case(service, "settled", cluster.questions[1])
    for outcome in ("answered", "settled"):
        patch_case(service, outcome, outcome=outcome)
    report = service.get("/reports/triage", params={"since": "2020-01-01"}).json()
    assert report["outcomes"] == {
        "waiting": 3,
        "assigned": 0,
        "answered": 1,
        "settled": 1,
        "closed": 0,
    }
    assert (report["settled_share"], report["time_to_assignment"]["cases"]) == (0.5, 1)
    assert report["doctors"] == [{"doctor_id": doctor_id, "open": 0, "answered": 1, "passed": 0}]
    assert {"new0", "new1", "new2"} <= set(report["unanswered_groups"][0]["case_ids"])
    assert service.get("/reports/triage", params={"until": "2020-01-01"}).json()["cases"] == 0

    result = run_cli("report", "--json", "--html", tmp_path / "r.html", "--home", cluster.home)
    assert json.loads(result.stdout)["outcomes"] == report["outcomes"]
    html = (tmp_path / "r.html").read_text()
    assert ("<rect" in html, "<script>" in html) == (True, False)
    summary = medroute.export_feedback(tmp_path / "feedback", home=cluster.home)
    assert (summary.pairs, summary.choices) == (1, 1)


def test_a_live_consultation_reaches_every_replica_until_it_is_erased(cluster, service):
    question, other = f"Can I swim with {PATIENT_TEXT_SENTINEL} grommets?", cluster.services[1]
    answer = "Swimming at the surface is usually fine. Call 415-555-0132."
    body = {"question": question, "answer": answer, "doctor_id": "d01", "category": "Ears"}
    assert [service.put("/consultations/live", json=body).status_code for _ in "12"] == [201, 200]

    def find_matches(**fields):
        response = other.post("/similar-questions", json={"query": question, **fields})
        matches = response.raise_for_status().json()["matches"]
        return [match for match in matches if match["consultation_id"] == "live"]

    (match,) = wait_until(find_matches)
    assert (match["score"], match["answer"][-8:]) == (1, "[phone].")
    doctors = other.recommend_doctors(question, top_k=100)["doctors"]
    (doctor,) = [doctor for doctor in doctors if doctor["doctor_id"] == "d01"]
    assert doctor["evidence"][0]["consultation_id"] == "live"
    assert find_matches(category="ears", mode="suggest")[0]["verdict"] == "likely"
    assert find_matches(category="eyes") == find_matches(exclude_consultation_ids=["live"]) == []
    other.patch("/consultations/live", json={"retired": True}).raise_for_status()
    assert find_matches() == []
    assert service.delete("/consultations/live").json()["found"]
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, cluster.home.parent)
    assert other.put("/consultations/live", json=body).status_code == 409


def test_acknowledged_writes_survive_the_loss_of_a_replica(cluster):
    killed, survivor = cluster.services
    case = put_case(killed, "last", cluster.questions[0], assign=True)
    killed.process.kill()
    wait_until(lambda: survivor.get("/cases/last").json() == case)
