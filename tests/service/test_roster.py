import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

import medroute
from support import HEADACHE_DOCTOR_ID, Deployment, wait_until

DOCTOR_PATH = f"/doctors/{HEADACHE_DOCTOR_ID}"
DENTIST = {
    "profile": "Dentist: toothache, cavities, wisdom teeth, bleeding gums and root canals",
    "department": "Dentistry",
    "name": "Dr. New (fictional)",
}
TOOTHACHE_QUERY = "My wisdom tooth aches and my gums bleed"


@pytest.fixture(scope="module")
def service_and_deployment(tmp_path_factory, model):
    deployment = Deployment(tmp_path_factory.mktemp("roster"), model, every=1)
    deployment.build_index()
    with deployment.start_service() as service:
        yield service, deployment


@pytest.fixture
def service(service_and_deployment):
    service, _ = service_and_deployment
    yield service
    default_availability = {"available": True, "capacity": None, "open_cases": 0}
    service.patch(DOCTOR_PATH, json=default_availability).raise_for_status()


def is_doctor_recommended(service):
    return HEADACHE_DOCTOR_ID in service.get_recommended_ids()


def test_a_new_doctor_is_ranked_immediately_and_consistently_with_the_next_build(
    service_and_deployment,
):
    service, deployment = service_and_deployment
    assert service.put("/doctors/new", json=DENTIST).status_code == 201
    assert service.put("/doctors/new", json=DENTIST).status_code == 200
    top_doctor = service.recommend_doctors(TOOTHACHE_QUERY)["doctors"][0]
    assert (top_doctor["doctor_id"], top_doctor["name"], top_doctor["evidence"]) == (
        "new",
        DENTIST["name"],
        [],
    )
    assert service.get_recommended_ids(department="dentistry") == ["new"]
    assert service.get_recommended_ids()[0] == HEADACHE_DOCTOR_ID

    deployment.build_index()
    assert medroute.Engine(deployment.home).recommend(TOOTHACHE_QUERY).doctors[0].doctor_id == "new"
    assert service.delete("/doctors/new").status_code == 204
    assert service.recommend_doctors(department="Dentistry")["doctors"] == []


def test_a_changed_profile_keeps_the_doctors_evidence(service_and_deployment):
    service, deployment = service_and_deployment
    original_doctor = service.get_roster()["d01"]
    service.put("/doctors/d01", json={**DENTIST, "department": original_doctor["department"]})

    def get_ranked_doctor():
        doctors = medroute.Engine(deployment.home).recommend(TOOTHACHE_QUERY, 100).doctors
        return next(doctor for doctor in doctors if doctor.doctor_id == "d01")

    before_rebuild = get_ranked_doctor()
    deployment.build_index()
    assert (before_rebuild.name, before_rebuild.evidence) == (
        DENTIST["name"],
        get_ranked_doctor().evidence,
    )
    assert before_rebuild.evidence


def test_updating_open_cases_does_not_reset_availability(service):
    service.patch(DOCTOR_PATH, json={"available": False})
    status = service.patch(DOCTOR_PATH, json={"open_cases": 2, "capacity": 9}).json()
    assert (status["available"], status["eligible"], status["open_cases"]) == (False, False, 2)
    assert not is_doctor_recommended(service)
    assert service.patch(DOCTOR_PATH, json={"available": True}).json()["capacity"] == 9
    assert is_doctor_recommended(service)


def test_concurrent_updates_of_different_fields_are_all_applied(service):
    bodies = [{"open_cases": 3}] * 8 + [{"available": False}] + [{"capacity": 7}] * 8
    with ThreadPoolExecutor(8) as executor:
        list(
            executor.map(
                lambda body: service.patch(DOCTOR_PATH, json=body).raise_for_status(), bodies
            )
        )
    status = service.get_roster()[HEADACHE_DOCTOR_ID]
    assert (status["available"], status["capacity"], status["open_cases"]) == (False, 7, 3)


@pytest.mark.parametrize(
    ("capacity", "open_cases", "eligible"),
    [(2, 1, True), (2, 2, False), (2, 3, False), (0, 0, False), (None, 99, True)],
)
def test_a_doctor_at_capacity_is_not_recommended(service, capacity, open_cases, eligible):
    service.patch(DOCTOR_PATH, json={"capacity": capacity, "open_cases": open_cases})
    assert is_doctor_recommended(service) == eligible


def test_a_doctor_becomes_available_when_away_until_expires(service):
    away_until = datetime.now(UTC) + timedelta(seconds=2)
    assert not service.patch(DOCTOR_PATH, json={"away_until": away_until.isoformat()}).json()[
        "available"
    ]
    wait_until(lambda: is_doctor_recommended(service))
    assert time.time() >= away_until.timestamp()
    assert service.patch(DOCTOR_PATH, json={"away_until": None}).json()["available"]


@pytest.mark.parametrize(
    ("method", "body", "expected_detail"),
    [
        ("PATCH", {"available": None}, "available"),
        ("PATCH", {"available": "no"}, "available"),
        ("PATCH", {"availble": False}, "unknown field; the allowed ones are"),
        ("PATCH", {"open_cases": -1}, "open_cases"),
        ("PATCH", {"away_until": "2999-01-01T00:00"}, "timezone"),
        ("PATCH", {"away_until": "2001-01-01T00:00Z"}, "in the past"),
        ("PATCH", {"away_until": "2999-01-01T00:00Z", "available": True}, "available: false"),
        ("PUT", {"name": "No profile"}, "profile"),
        ("PUT", {"profile": " "}, "is blank"),
        ("PUT", {"profile": "擅长头痛和眩晕的诊治"}, "can't read"),
    ],
)
def test_an_invalid_update_gets_an_error_detail_and_changes_nothing(
    service, method, body, expected_detail
):
    original_roster = service.get_roster()
    response = service.request(method, DOCTOR_PATH, json=body)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert service.get_roster() == original_roster


@pytest.mark.parametrize("doctor_id", ["007", "a/b c", "医生?#%"])
def test_every_id_that_is_valid_in_an_export_is_valid_in_a_url(service, doctor_id):
    path = f"/doctors/{quote(doctor_id, safe='')}"
    assert service.patch(path, json={}).status_code == service.delete(path).status_code == 404
    assert service.put(path, json=DENTIST).json()["doctor_id"] == doctor_id
    assert service.delete(path).is_success
    assert service.patch(path, json={"available": True}).status_code == 404


def test_without_eligible_doctors_the_result_is_empty_and_needs_triage(deployment):
    deployment.build_index()
    with deployment.start_service() as service:
        for doctor_id in service.get_roster():
            service.patch(f"/doctors/{doctor_id}", json={"available": False})
        result = service.recommend_doctors()
        assert (result["doctors"], result["needs_triage"]) == ([], True)
        assert service.get_metric("medroute_eligible_doctors") == 0


def test_live_changes_persist_across_a_new_model_a_rollback_and_a_restart(deployment, other_model):
    def assert_changes_applied(service, version):
        wait_until(lambda: service.get_index_version() == version)
        recommended_ids = set(service.get_recommended_ids())
        assert {"new", "d01", "d02", "d03"} & recommended_ids == {"new", "d03"}
        assert service.get_roster()["d03"]["name"] == "Renamed"

    first_version = deployment.build_index(model=other_model).version
    second_version = deployment.build_index().version
    with deployment.start_service() as service:
        service.put("/doctors/new", json={"profile": "Knee pain"})
        service.put("/doctors/d03", json={"profile": "Knee pain", "name": "Renamed"})
        service.patch("/doctors/d01", json={"available": False})
        service.delete("/doctors/d02")
        assert_changes_applied(service, second_version)
        assert_changes_applied(service, deployment.build_index().version)
        medroute.rollback(first_version, home=deployment.home)
        assert_changes_applied(service, first_version)
    with deployment.start_service() as service:
        assert_changes_applied(service, first_version)


def test_an_export_can_deactivate_a_doctor_who_was_updated_through_the_api(deployment):
    deployment.build_index()
    with deployment.start_service() as service:
        for doctor_id in ("d01", "d02"):
            service.put(f"/doctors/{doctor_id}", json={"profile": "Knee pain"})
        deployment.doctors[0]["active"] = False
        del deployment.doctors[1]
        version = deployment.build_index().version
        wait_until(lambda: service.get_index_version() == version)
        assert not {"d01", "d02"} & {*service.get_recommended_ids(), *service.get_roster()}
        assert service.put("/doctors/d01", json={"profile": "Knee pain"}).status_code == 409
