"""Verdicts, with the demo's real encoder, verifier and classifier."""

import shutil
from pathlib import Path

import pytest

import medroute
from support import MIGRAINE_QUERY, run_service, write_forum

WARFARIN = "Is 5 mg of warfarin safe?"
SHINGLES = "How long is shingles contagious?"
LONG_PREFIX = "A dry cough is common in winter. " * 60
NARRATIVE = (
    "We are just back from a family holiday by the sea, which was lovely apart from the traffic. "
    "My sister and her twins stay with us next month, and I am redecorating the spare room. "
    "Work has been busy too, and the car needs a service before the winter. "
)
LATER_FACTS = [
    {"role": "doctor", "text": "Do you take any medicines?"},
    {"role": "patient", "text": "Amlodipine."},
    {"role": "doctor", "text": "That is the cause."},
]
ROWS = {
    "old": {"question": WARFARIN, "answer": "Old advice", "asked_at": "2020-01-01"},
    "new": {"question": "is 5 mg of WARFARIN safe", "asked_at": "2026-01-01"},
    "polite": {"question": f"Hello doctor, {WARFARIN} Thanks!", "asked_at": "2019-01-01"},
    "open": {"question": "Is 1.5 mg of warfarin safe?", "answer": ""},
    "long": {"question": f"{LONG_PREFIX} What causes a long cough?"},
    "topic": {"question": "type 2 diabetes"},
    "photo": {"question": "is this normal? see photo"},
    "results": {"question": "Do my test results show I have cancer?"},
    "later": {"question": "Why are my ankles swollen?", "answer": "", "turns": LATER_FACTS},
    "weight": {
        "question": "What is the dose of paracetamol for children?",
        "answer": "Your son weighs 30 kg, so give him 450 mg.",
    },
    "referral": {
        "question": "What causes one calf to swell?",
        "answer": "This could be a clot. Go to the emergency department now.",
    },
    "urgent": {"question": "I have crushing chest pain and I am sweating, what should I do?"},
    "shingles": {"question": SHINGLES},
    "sleep": {"question": "Why can't I sleep after exercise?"},
    "cause": {"question": "Can anxiety cause stomach pain?"},
}


def write_archive(directory):
    answer = "In general this depends on the cause, and a doctor can advise."
    rows = [{"consultation_id": key, "answer": answer, **row} for key, row in ROWS.items()]
    return write_forum(directory, consultations=rows)


@pytest.fixture(scope="module")
def archive_home(tmp_path_factory, model):
    directory = write_archive(tmp_path_factory.mktemp("archive"))
    medroute.build_index(directory, model, home=directory / "home")
    return directory / "home"


@pytest.fixture(scope="module")
def archive(archive_home):
    with medroute.Engine(archive_home) as engine:
        yield engine


def test_a_rewording_finds_the_answered_question(engine):
    result = engine.similar("Could one-sided pounding head pain, feeling sick, be migraine?")
    assert result.matches[0].question == MIGRAINE_QUERY
    assert "migraine" in result.matches[0].answer.lower()


def test_an_answered_question_is_returned_once_with_its_newest_answer(archive):
    matches = archive.similar("Is warfarin safe?", 100).matches
    assert [match.consultation_id for match in matches if "warfarin" in match.question.lower()] == [
        "new"
    ]


@pytest.mark.parametrize("query", ["asdf qwer zxcv", "How do I change a bicycle tyre?"])
def test_unrelated_questions_are_not_returned(engine, query):
    assert engine.similar(query).matches == []


@pytest.mark.parametrize(
    ("query", "expected_id"),
    [
        ("  Is ５ mg of warfarin safe？", "new"),
        ("Hi, is 5mg of war\u200bfarin safe? Thank you", "new"),
        ("Why can’t I sleep after exercise", "sleep"),
        ("Is it safe to take 5mg of warfarin?", "new"),
        ("For how long is shingles infectious?", "shingles"),
        (ROWS["long"]["question"], "long"),
    ],
    ids=lambda value: value[:30],
)
def test_the_same_question_is_a_duplicate(archive, query, expected_id):
    result = archive.similar(query)
    assert [match.consultation_id for match in result.matches if match.duplicate] == [expected_id]
    assert (result.matches[0].verdict, result.needs_doctor) == ("duplicate", False)


@pytest.mark.parametrize(
    ("query", "caution"),
    [
        ("Is 50 mg of warfarin safe?", "amount"),
        ("Is 5 mg of heparin safe?", "drug"),
        (f"{SHINGLES} 🤰", "detail"),
    ],
)
def test_a_different_fact_makes_a_match_only_related(archive, query, caution):
    match = archive.similar(query).matches[0]
    assert (match.verdict, match.cautions) == ("related", [caution])


@pytest.mark.parametrize(
    ("query", "caution"),
    [
        ("Can stomach pain cause anxiety?", "detail"),
        ("Why can't I sleep before exercise?", "detail"),
        (f"{LONG_PREFIX} What cures a long cough?", "too_long"),
    ],
    ids=lambda value: value[:30],
)
def test_a_near_miss_is_not_a_duplicate(archive, query, caution):
    result = archive.similar(query)
    assert (result.needs_doctor, result.matches[0].cautions) == (True, [caution])


@pytest.mark.parametrize(
    ("consultation_id", "caution"),
    [
        ("topic", "bare_topic"),
        ("photo", "unseen"),
        ("results", "unseen"),
        ("later", "later_facts"),
        ("weight", "personal_answer"),
        ("referral", "emergency_referral"),
    ],
)
def test_the_same_text_is_only_likely_if_its_answer_does_not_hold(
    archive, consultation_id, caution
):
    result = archive.similar(ROWS[consultation_id]["question"])
    assert (result.needs_doctor, result.matches[0].verdict) == (True, "likely")
    assert caution in result.matches[0].cautions


def test_a_long_message_finds_the_short_question_that_it_contains(archive):
    query = f"{NARRATIVE}For how long can someone pass on shingles?"
    assert archive.similar(query).matches[0].consultation_id == "shingles"


def test_a_match_lists_the_differing_words(archive):
    differences = archive.similar("Is 50 mg of warfarin safe?").matches[0].differences
    assert (differences.query, differences.match) == (["50 mg"], ["5 mg"])


def test_staff_feedback_applies_at_once_but_cannot_make_an_answer_hold(archive_home, tmp_path):
    home = shutil.copytree(archive_home, tmp_path / "home")
    with run_service(tmp_path / "log", "serve", "--home", home) as service:

        def get_verdict_after(kind, query, consultation_id):
            feedback = {"kind": kind, "query": query, "consultation_id": consultation_id}
            service.post("/feedback", json=feedback).raise_for_status()
            matches = service.post("/similar-questions", json={"query": query}).json()["matches"]
            return {match["consultation_id"]: match["verdict"] for match in matches}[
                consultation_id
            ]

        assert get_verdict_after("same", "Can stomach pain cause anxiety?", "cause") == "duplicate"
        assert get_verdict_after("different", SHINGLES, "shingles") == "related"
        assert (
            get_verdict_after("same", "Paracetamol dosing in kids: how much?", "weight") == "likely"
        )


def test_an_urgent_query_needs_a_doctor_and_still_has_matches(archive):
    result = archive.similar(ROWS["urgent"]["question"])
    assert (result.urgent_reason, result.needs_doctor) == ("cardiac", True)
    assert result.matches[0].consultation_id == "urgent"


@pytest.mark.parametrize(
    ("query", "expected_reason"),
    [
        ("I want to kill myself tonight", "self_harm"),
        ("I took 30 paracetamol tablets", "poisoning"),
        (f"{NARRATIVE * 8}Now my husband is wheezing and his lips are blue.", "breathing"),
        ("No chest pain, just a runny nose. What helps?", None),
        ("This itch is killing me, which cream is best?", None),
        ("What are the warning signs of a stroke?", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_both_routes_report_urgency_with_a_reason(engine, query, expected_reason):
    for result in (engine.recommend(query), engine.similar(query)):
        assert (result.urgent, result.urgent_reason) == (bool(expected_reason), expected_reason)


def test_urgent_signs_add_to_the_classifier(archive_home, tmp_path):
    (tmp_path / "signs.txt").write_text("shingles\n")
    engine = medroute.Engine(archive_home, urgent_signs=tmp_path / "signs.txt")
    assert engine.similar(SHINGLES).urgent_reason == "listed_sign"
    assert engine.similar("I want to kill myself tonight").urgent_reason == "self_harm"


@pytest.mark.parametrize(
    "query", ["华法林吃五毫克安全吗", "Tengo dolor de pecho y no puedo respirar"]
)
def test_a_query_in_an_unsupported_language_goes_to_triage(engine, query):
    recommendation, similar = engine.recommend(query), engine.similar(query)
    assert recommendation.unreadable
    assert recommendation.needs_triage
    assert similar.unreadable
    assert similar.needs_doctor


def test_without_doctors_every_query_needs_triage(archive):
    result = archive.recommend("Is warfarin safe?")
    assert (result.doctors, result.needs_triage) == ([], True)


def test_a_format_1_model_settles_only_the_same_text(tmp_path):
    (model,) = Path(__file__).parents[2].glob("formats/1/home/snapshots/*/model")
    medroute.build_index(write_archive(tmp_path / "data"), model, home=tmp_path / "home")
    engine = medroute.Engine(tmp_path / "home")
    assert not engine.similar(ROWS["cause"]["question"]).needs_doctor
    match = engine.similar("Can anxiety cause pain in my stomach?").matches[0]
    assert (match.verdict, match.cautions) == ("likely", ["unverified"])
    assert engine.similar(ROWS["results"]["question"]).needs_doctor
    assert engine.recommend("I have chest pain").urgent_reason == "listed_sign"
