import json
import socket

import pytest

import medroute
from medroute.terminal import sanitize_text
from medroute_core.datasets.forum import ForumDataset
from support import (
    HEADACHE_DOCTOR_ID,
    MIGRAINE_QUERY,
    SAMPLE_DIRECTORY,
    run_cli,
    run_service,
    write_forum,
)

TRAINING_LIBRARIES = ["torch", "transformers", "sklearn", "onnx"]


def assert_single_line_error(result, expected_message):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    assert expected_message in line


def test_the_demo_restarts_without_training_and_its_example_request_works(demo_home, tmp_path):
    log_path = tmp_path / "log"
    with run_service(log_path, "demo", "--home", demo_home, without=TRAINING_LIBRARIES) as client:
        body = log_path.read_text().split(" -d '")[1].split("'")[0]
        doctors = client.post("/recommend", json=json.loads(body)).json()["doctors"]
        queue = client.get("/cases", params={"needs_staff": True}).json()["cases"]
        case_count = client.get("/reports/triage").json()["cases"]
    assert queue[0]["urgent"]
    assert {"duplicate", "likely", "related"} <= {case["verdict"] for case in queue}
    assert case_count == len((SAMPLE_DIRECTORY / "cases.csv").read_text().splitlines()[1:])
    assert doctors[0]["doctor_id"] == HEADACHE_DOCTOR_ID
    assert "Training" not in log_path.read_text()
    assert "Training" in (demo_home / "first.log").read_text()
    assert not (demo_home / "store.sqlite").exists()


def test_the_sample_is_a_varied_forum_marked_as_fictional():
    forum = ForumDataset(SAMPLE_DIRECTORY)
    assert len({doctor.department for doctor in forum.read_doctors()}) >= 8
    assert sum("fictional" in doctor.name for doctor in forum.read_doctors()) >= 24
    assert len({consultation.question for consultation in forum.iter_consultations()}) >= 240
    assert any(len(consultation.turns) > 2 for consultation in forum.iter_consultations())
    assert len(forum.read_pairs()) >= 150


def test_building_and_querying_need_no_training_library(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MEDROUTE_HOME", str(tmp_path))
    result = run_cli(
        "index", "build", SAMPLE_DIRECTORY, "--model", model, without=TRAINING_LIBRARIES
    )
    assert "24 doctors, 264 answered questions" in result.stdout
    assert "Neurology" in run_cli("recommend", MIGRAINE_QUERY, without=TRAINING_LIBRARIES).stdout
    assert "duplicate" in run_cli("similar", MIGRAINE_QUERY, without=TRAINING_LIBRARIES).stdout


def test_json_output_for_one_query_equals_the_api_response(home, engine):
    output = run_cli("recommend", MIGRAINE_QUERY, "--json", "--top-k", 2, "--home", home).stdout
    assert json.loads(output) == engine.recommend(MIGRAINE_QUERY, 2).model_dump(mode="json")


def test_a_query_file_produces_one_json_line_per_row(home, tmp_path):
    table_path = tmp_path / "new.csv"
    table_path.write_text(f'ID,Question\n007,"{MIGRAINE_QUERY}"\n\n008,My ear itches\n')
    output = run_cli("similar", "--file", table_path, "--json", "--home", home).stdout
    results = [json.loads(line) for line in output.splitlines()]
    assert [(result["row"], result["id"], result["needs_doctor"]) for result in results] == [
        (2, "007", False),
        (4, "008", True),
    ]


def test_markup_and_escape_sequences_in_archived_text_are_not_interpreted(model, tmp_path):
    row = {"consultation_id": 1, "question": "cough [/] :smile:", "answer": "\x1b[2JRest"}
    medroute.build_index(write_forum(tmp_path, consultations=[row]), model, home=tmp_path)
    output = run_cli("similar", "cough", "--home", tmp_path).stdout
    assert "cough [/] :smile:" in output
    assert "\x1b" not in output
    assert sanitize_text("长" * 1000) == "长" * 600 + "…"


def test_evaluate_needs_no_torch_and_writes_a_table_json_and_html(model, tmp_path):
    options = ["evaluate", SAMPLE_DIRECTORY, "--model", model]
    table = run_cli(*options, "--html", tmp_path / "report.html", without=["torch"]).stdout
    assert all(word in table for word in ("Popularity", "TF-IDF", "MRR by slice", "Pairs"))
    assert "data:image/svg+xml" in (tmp_path / "report.html").read_text()
    assert json.loads(run_cli(*options, "--json").stdout)["routing"]["doctors"] == 24


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["recommend", "a cough"], "run `medroute index build"),
        (["serve"], "run `medroute index build"),
        (["similar"], "either a question"),
        (["serve", "--port", "70000"], "--port or MEDROUTE_PORT"),
        (["index", "build", "missing", "--model", "."], "missing: no such directory"),
        (["index", "build", SAMPLE_DIRECTORY, "--model", "."], "not a medroute model"),
        (["train", "missing", "--out", "model"], "missing: no such directory"),
    ],
)
def test_a_usage_error_prints_a_single_line(tmp_path, monkeypatch, args, expected_message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEDROUTE_HOME", "home")
    assert_single_line_error(run_cli(*args), expected_message)


def test_a_failed_encoder_download_prints_a_single_line(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    result = run_cli(
        "train", SAMPLE_DIRECTORY, "--out", tmp_path / "model", "--encoder", "no/such-encoder"
    )
    assert_single_line_error(result, "can't load the encoder no/such-encoder")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["serve", "demo"])
def test_a_port_in_use_prints_a_single_line(home, command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli(command, "--home", home, "--port", listener.getsockname()[1])
    assert_single_line_error(result, "is in use")


@pytest.mark.parametrize(
    ("args", "hidden_packages", "extra"),
    [
        (["train", SAMPLE_DIRECTORY, "--out", "model"], TRAINING_LIBRARIES, "train"),
        (["train", SAMPLE_DIRECTORY, "--out", "model"], ["torch", "onnxruntime"], "cpu,train"),
        (["demo"], ["torch", "onnxruntime"], "cpu,train"),
        (["serve"], ["onnxruntime"], "cpu"),
    ],
)
def test_a_missing_extra_prints_the_install_command(
    tmp_path, monkeypatch, args, hidden_packages, extra
):
    monkeypatch.setenv("MEDROUTE_HOME", str(tmp_path))
    assert_single_line_error(run_cli(*args, without=hidden_packages), f'pip install ".[{extra}]"')


def test_help_imports_no_numpy_pydantic_or_fastapi():
    assert "recommend" in run_cli("--help", without=["numpy", "pydantic", "fastapi"]).stdout


def test_every_public_name_resolves_to_a_callable():
    assert all(callable(getattr(medroute, name)) for name in medroute.__all__)
