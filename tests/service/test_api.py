import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import MIGRAINE_QUERY, PATIENT_TEXT_SENTINEL, run_service

JSON_HEADERS = {"Content-Type": "application/json"}
ENDPOINTS = ["/recommend", "/similar-questions"]


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("service") / "service.log"


@pytest.fixture(scope="module")
def client(home, log_path):
    with run_service(
        log_path,
        "serve",
        "--home",
        home,
        "--workers",
        2,
        without=["torch", "transformers", "sklearn"],
    ) as client:
        yield client


def test_http_responses_equal_the_python_engines_results(client, engine):
    for path, engine_method in zip(ENDPOINTS, [engine.recommend, engine.similar], strict=True):
        response = client.post(path, json={"query": MIGRAINE_QUERY, "top_k": 3})
        assert response.json() == engine_method(MIGRAINE_QUERY, 3).model_dump(mode="json")


def test_health_and_info_report_the_status_and_the_snapshot(client, engine):
    assert client.get("/healthz").json() == {"status": "ok"}
    info = client.get("/info").json()
    assert (info["index_version"], info["doctors"]) == (engine.snapshot.version, 24)


def test_a_response_does_not_depend_on_concurrent_requests(client):
    def send_query(repeat_count):
        return client.post("/recommend", json={"query": "My knee hurts. " * repeat_count}).json()

    repeat_counts = list(range(1, 25))
    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(send_query, repeat_counts)) == [
            send_query(repeat_count) for repeat_count in repeat_counts
        ]


@pytest.mark.parametrize("path", ENDPOINTS)
@pytest.mark.parametrize(
    ("body", "status", "expected_detail"),
    [
        (b"", 422, "must be a JSON object"),
        ([PATIENT_TEXT_SENTINEL], 422, "must be a JSON object"),
        ({}, 422, "query: Field required"),
        ({"query": ""}, 422, "query: is blank"),
        ({"query": " \n\u200b\0"}, 422, "query: is blank"),
        ({"query": [PATIENT_TEXT_SENTINEL]}, 422, "query: Input should be a valid string"),
        ({"query": "\ud800"}, 422, "query: is blank"),
        ({"query": PATIENT_TEXT_SENTINEL * 1000}, 422, "at most 10000 characters"),
        ({"query": PATIENT_TEXT_SENTINEL, "top_k": 101}, 422, "top_k"),
        ({"query": PATIENT_TEXT_SENTINEL, "top_k": True}, 422, "top_k"),
        ({"query": "a", PATIENT_TEXT_SENTINEL: 1}, 422, "unknown field; the allowed ones are"),
        (f'{{"query": "{PATIENT_TEXT_SENTINEL}'.encode(), 422, "not valid JSON"),
        (b'{"query": "\xff"}', 400, "not UTF-8"),
        (b"[" * 100_000, 400, "nested over 8 levels"),
        (b'{"query": [[[[[[[["a"]]]]]]]]}', 400, "nested over 8 levels"),
        (b'"\\' * 100_000, 422, "not valid JSON"),
        ({"query": PATIENT_TEXT_SENTINEL * 20_000}, 413, "over 262144 bytes"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_invalid_request_gets_an_error_detail_that_does_not_echo_it(
    client, log_path, path, body, status, expected_detail
):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = client.post(
        f"{path}?query={PATIENT_TEXT_SENTINEL}", content=content, headers=JSON_HEADERS
    )
    assert response.status_code == response.json()["status"] == status
    assert response.headers["content-type"] == "application/problem+json"
    assert expected_detail in response.json()["detail"]
    assert PATIENT_TEXT_SENTINEL not in response.text + log_path.read_text()


def test_the_body_size_limit_applies_without_content_length(client):
    chunks = (b" " * 1024 for _ in range(300))
    assert client.post("/recommend", content=chunks, headers=JSON_HEADERS).status_code == 413


def test_an_unknown_department_is_a_client_error(client):
    response = client.post("/recommend", json={"query": MIGRAINE_QUERY, "department": "Magic"})
    assert response.status_code == 422
    assert "Neurology" in response.json()["detail"]


def test_the_openapi_examples_are_valid_requests(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    for path, schema_name in zip(ENDPOINTS, ["RecommendRequest", "SimilarRequest"], strict=True):
        assert client.post(path, json=schemas[schema_name]["examples"][0]).status_code == 200


def test_an_unhandled_exception_is_logged_without_its_message(deployment):
    prelude = """
from medroute_index.query.context import QueryContext
def raise_on_sentinel(self, request):
    if "marker" in request.query:
        raise ValueError(request.query)
QueryContext.recommend_doctors = raise_on_sentinel
"""
    deployment.build_index()
    with deployment.start_service(prelude=prelude) as service:
        response = service.post("/recommend", json={"query": PATIENT_TEXT_SENTINEL})
        assert response.status_code == 500
        assert service.get_metric("medroute_requests_total", status="500") == 1
    log_text = service.log.read_text()
    (record,) = [json.loads(line) for line in log_text.splitlines() if "ValueError" in line]
    assert record["request_id"] == response.headers["x-request-id"]
    assert PATIENT_TEXT_SENTINEL not in log_text + response.text
