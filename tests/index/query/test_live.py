"""Live consultations across builds and rollbacks, and the choice among several answers."""

import pytest

import medroute
from medroute_core.errors import ConflictError
from medroute_index.operations import live_consultations
from medroute_index.query import live_archive
from medroute_index.store.tables import LIVE_CONSULTATIONS
from medroute_index.workspace import Workspace

QUESTION = "Can I fly with a blocked ear?"
ADVICE = "Flying is usually safe, and a decongestant spray before the descent eases the pressure."


def put_consultation(home, consultation_id, question=QUESTION, answer=ADVICE):
    body = live_consultations.NewConsultation(question=question, answer=answer)
    with medroute.Engine(home) as engine:
        state_cache = Workspace.from_directory(home).state_cache
        live_consultations.put_consultation(state_cache, engine._context, consultation_id, body)


def find_match(home, query=QUESTION, **options):
    with medroute.Engine(home) as engine:
        matches = engine.similar(query, **options).matches
    return next((match for match in matches if match.question == QUESTION), None)


def test_a_live_consultation_lasts_until_an_export_has_its_answer(
    deployment, other_model, monkeypatch
):
    deployment.build_index()
    put_consultation(deployment.home, "new")
    deployment.consultations.append(row := {"consultation_id": "new", "question": QUESTION})
    deployment.build_index(model=other_model)
    with monkeypatch.context() as patch:
        patch.setattr(live_archive, "encode_consultation", None)  # The build stored its vectors.
        assert find_match(deployment.home).answer == ADVICE
    row["answer"] = "The exported answer."
    deployment.build_index(model=None)
    assert (match := find_match(deployment.home)).answer == row["answer"]
    assert match.answer_count == 1
    medroute.rollback(home=deployment.home)
    assert find_match(deployment.home).answer == ADVICE
    for _ in range(2):
        deployment.build_index(model=None, force=True)
    assert not Workspace.from_directory(deployment.home).state_cache.state[LIVE_CONSULTATIONS]


def test_a_put_replaces_an_exported_consultation_and_is_refused_past_the_limit(
    deployment, monkeypatch
):
    deployment.consultations.append({"consultation_id": "a", "question": QUESTION, "answer": "No."})
    deployment.build_index()
    monkeypatch.setattr(live_consultations, "MAX_LIVE_CONSULTATIONS", 1)
    for answer in ("Yes.", ADVICE):
        put_consultation(deployment.home, "a", answer=answer)
    assert (match := find_match(deployment.home)).answer == ADVICE
    assert match.answer_count == 1
    with pytest.raises(ConflictError, match="limit of 1 live"):
        put_consultation(deployment.home, "b")


def test_the_accepted_answer_is_shown_or_else_a_substantive_one_by_a_doctor(deployment):
    rows = [
        {"consultation_id": "old", "answer": ADVICE, "doctor_id": "d01", "asked_at": "2026-01-01"},
        {"consultation_id": "member", "answer": ADVICE, "asked_at": "2026-02-01"},
        {
            "consultation_id": "brief",
            "answer": "Good luck!",
            "doctor_id": "d02",
            "asked_at": "2026-03-01",
        },
    ]
    rows = [{"question": QUESTION, "category": row["consultation_id"], **row} for row in rows]
    deployment.consultations += rows
    deployment.build_index()
    assert (match := find_match(deployment.home)).consultation_id == "old"
    assert match.answer_count == 3
    assert find_match(deployment.home, category="Brief").consultation_id == "brief"
    assert find_match(deployment.home, exclude_consultation_ids=["old"]).consultation_id == "member"
    rows[2]["accepted"] = True
    deployment.build_index()
    put_consultation(deployment.home, "live")
    assert (match := find_match(deployment.home)).consultation_id == "brief"
    assert match.answer_count == 4
