import csv
from datetime import datetime

import pytest

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.privacy.masker import Masker
from medroute_core.schemas.records import Consultation
from medroute_training.data.evaluation_set import EvaluationSet
from support import (
    MIGRAINE_QUERY,
    PATIENT_TEXT_SENTINEL,
    SAMPLE_DIRECTORY,
    find_files_containing,
    make_sentinel_consultation,
    read_sample_rows,
    run_cli,
    wait_until,
    write_forum,
)

SENTINEL_QUERY = make_sentinel_consultation("")["question"]


@pytest.fixture
def service(deployment):
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    with deployment.start_service() as service:
        yield service


def post_feedback(service, kind, target_id, query=SENTINEL_QUERY):
    field = "doctor_id" if kind == "chosen" else "consultation_id"
    return service.post("/feedback", json={"kind": kind, "query": query, field: target_id})


def find_matches(service, query=SENTINEL_QUERY):
    """Return `needs_doctor` and the matches by consultation ID."""
    result = service.post("/similar-questions", json={"query": query}).json()
    return result["needs_doctor"], {match["consultation_id"]: match for match in result["matches"]}


def test_different_feedback_overrides_a_duplicate_until_it_is_erased(deployment, service):
    assert find_matches(service)[1]["private"]["duplicate"]
    created, repeated = (post_feedback(service, "different", "private") for _ in range(2))
    assert (created.status_code, repeated.status_code, created.json()) == (
        201,
        200,
        repeated.json(),
    )
    needs_doctor, matches = find_matches(service, f"Hello doctor, {SENTINEL_QUERY.upper()}")
    assert needs_doctor
    assert matches["private"]["cautions"] == ["marked_different"]

    service.process.kill()
    deployment.build_index()
    assert medroute.erase_feedback(before=datetime(2000, 1, 1), home=deployment.home) == 0
    assert medroute.erase_feedback(before=datetime(3000, 1, 1), home=deployment.home) == 1
    with deployment.start_service() as restarted:
        assert not find_matches(restarted)[1]["private"]["duplicate"]
        path = f"/feedback/{created.json()['id']}"
        assert [restarted.delete(path).status_code for _ in range(2)] == [204, 404]
        assert find_matches(restarted)[1]["private"]["duplicate"]


def test_later_feedback_replaces_earlier_and_same_makes_a_duplicate(service):
    query = "Is 500 mg of aspirin right for a migraine?"
    feedback_ids = {
        post_feedback(service, kind, "private", query).json()["id"]
        for kind in ("different", "same")
    }
    feedback_ids |= {
        post_feedback(service, "chosen", doctor_id, query).json()["id"]
        for doctor_id in ("d01", "d02")
    }
    assert len(feedback_ids) == service.get("/info").json()["feedback"] == 2
    result = service.post("/similar-questions", json={"query": query, "top_k": 100}).json()
    (match,) = [match for match in result["matches"] if match["feedback"]]
    assert (match["feedback"]["kind"], match["duplicate"]) == ("same", True)
    for kind in ("same", "chosen"):
        assert post_feedback(service, kind, "unknown").status_code == 404


def test_erasing_a_consultation_erases_feedback_that_has_it_as_query_or_match(deployment, service):
    other_id = deployment.consultations[0]["consultation_id"]
    post_feedback(
        service, "same", "private", "Why does light hurt? zq7-in-feedback"
    ).raise_for_status()
    post_feedback(service, "different", other_id).raise_for_status()
    post_feedback(service, "chosen", "d13").raise_for_status()
    retained_id = post_feedback(service, "same", other_id, "zq7-erased-by-id").json()["id"]
    assert find_files_containing("zq7-in-feedback", deployment.home)
    service.delete("/consultations/private").raise_for_status()
    assert service.get("/info").json()["feedback"] == 1
    assert post_feedback(service, "chosen", "d13").status_code == 409
    assert run_cli("feedback", "erase", retained_id, "--home", deployment.home).returncode == 0
    wait_until(lambda: not find_files_containing("zq7-", deployment.home))


def test_erased_feedback_is_purged_from_the_redis_files(deployment, redis_server, monkeypatch):
    monkeypatch.setenv("MEDROUTE_REDIS_URL", redis_server.url)
    deployment.build_index()
    with deployment.start_service() as service:
        feedback = post_feedback(service, "chosen", "d13").json()
        assert find_files_containing(PATIENT_TEXT_SENTINEL, redis_server.folder)
        wait_until(lambda: not redis_server.is_rewriting())
        service.delete(f"/feedback/{feedback['id']}").raise_for_status()
    wait_until(lambda: not redis_server.is_rewriting())
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, redis_server.folder)


def test_a_retired_answer_is_not_matched_until_it_is_restored(deployment, service):
    assert service.patch("/consultations/private", json={"retired": True}).json()["retired"]
    version = deployment.build_index().version
    wait_until(lambda: service.get_index_version() == version)
    needs_doctor, matches = find_matches(service)
    assert (needs_doctor, bool(matches), "private" in matches) == (True, True, False)
    assert service.get("/retired").json() == {"consultation_ids": ["private"], "total": 1}
    service.patch("/consultations/private", json={"retired": False})
    assert find_matches(service)[1]["private"]["duplicate"]


def test_the_export_escapes_formulas_and_trains_a_forum_without_pairs(
    deployment, service, tmp_path, tiny_encoder
):
    output_directory = tmp_path / "feedback"
    formula_queries = [
        "=1+1",
        "@SUM(A1)",
        "-5 degrees; is it frostbite?",
        "+cmd|x",
        "'=头疼",
        "007",
    ]
    for query in [*formula_queries, "a;=HYPERLINK(1);+1+1;-2*3", f"I'm Sarah. {MIGRAINE_QUERY}"]:
        post_feedback(service, "chosen", "d13", query).raise_for_status()
    for row_index, row in enumerate(deployment.consultations[:40]):
        kind, target_id = ("same", "different")[row_index % 2], row["consultation_id"]
        query = deployment.consultations[row_index - row_index % 2 * 9]["question"]
        post_feedback(service, kind, target_id, f"{query} And why?").raise_for_status()
    result = run_cli("feedback", "export", output_directory, "--home", deployment.home)
    assert "40 pairs and 8 chosen" in result.stdout

    for path in output_directory.iterdir():
        for separator in ",;\t":
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
            assert not [cell for cell in cells if cell.startswith((*"=+-@", "007"))]
    questions = [
        consultation.question
        for consultation in ForumDataset(output_directory).iter_consultations()
    ]
    assert questions == [
        *formula_queries,
        "a; =HYPERLINK(1); +1+1; -2*3",
        f"I'm [name]. {MIGRAINE_QUERY}",
    ]
    manifest = medroute.train(
        deployment.data,
        tmp_path / "model",
        verifier=False,
        feedback=output_directory,
        encoder=tiny_encoder(),
    )
    assert manifest.matching.has_tuned_half

    with pytest.raises(medroute.MedrouteError, match="--overwrite"):
        medroute.export_feedback(output_directory, home=deployment.home)
    assert (
        medroute.export_feedback(output_directory, overwrite=True, home=deployment.home).pairs == 40
    )
    (output_directory / "doctors.csv").write_text("doctor_id,profile\n")
    with pytest.raises(medroute.MedrouteError, match="files other than"):
        medroute.export_feedback(output_directory, overwrite=True, home=deployment.home)


def collect_history_consultations(evaluation_set):
    return {
        consultation
        for history in evaluation_set.histories
        for consultation in history.consultations
    }


def test_a_chosen_doctor_extends_the_history_unless_the_forum_has_that_question(caplog):
    caplog.set_level("INFO", "medroute_training")
    forum = ForumDataset(SAMPLE_DIRECTORY)
    baseline = EvaluationSet.from_dataset(forum, ["train"], "test")
    template = next(forum.iter_consultations())
    questions = baseline.questions[0].text, "New?"
    choices = [template.model_copy(update={"question": question}) for question in questions]
    with_choices = EvaluationSet.from_dataset(forum, ["train"], "test", choices)
    assert with_choices.questions == baseline.questions
    added = collect_history_consultations(with_choices) - collect_history_consultations(baseline)
    assert [consultation.question for consultation in added] == ["New?"]
    assert "using 1 of 2 assignments" in caplog.text


@pytest.mark.parametrize("masker", [Masker(), Masker(enabled=False)], ids=["masked", "unmasked"])
def test_a_choice_for_a_held_out_question_is_excluded_whether_masked_or_not(tmp_path, masker):
    doctors, rows = read_sample_rows()
    question = "My knee locks. Is it torn? Call me on 415-555-0132"
    rows.append(make_sentinel_consultation("held-out", question=question, split="test"))
    forum = ForumDataset(write_forum(tmp_path, doctors=doctors, consultations=rows))
    choice = Consultation(
        consultation_id="choice", question=masker.mask_text(question), doctor_id="d13"
    )
    with_choices = EvaluationSet.from_dataset(forum, ["train"], "test", [choice])
    consultations = collect_history_consultations(with_choices)
    assert "choice" not in {consultation.consultation_id for consultation in consultations}


def test_a_verdict_is_accepted_at_the_feedback_limit(deployment):
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    prelude = """
from medroute_index.operations import feedback_recording
feedback_recording.MAX_FEEDBACK_RECORDS = 0
"""
    with deployment.start_service(prelude=prelude) as service:
        verdict = {"kind": "different", "query": SENTINEL_QUERY, "consultation_id": "private"}
        assert service.post("/feedback", json=verdict).status_code == 201
        assert "marked_different" in find_matches(service)[1]["private"]["cautions"]
        assert service.get("/info").json()["feedback"] == 0
