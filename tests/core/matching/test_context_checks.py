import pytest

from medroute_core.matching.context_checks import is_self_contained
from medroute_core.schemas.records import Consultation

QUESTION = "Why is my ankle swollen?"


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["d: It may be a sprain."], True),
        ([f"p: {QUESTION}", "d: It may be a sprain."], True),
        (["d: It may be a sprain.", "p: OK, thank you doctor!", "d: Get well soon."], True),
        (["d: It may be a sprain.", "p: I also take amlodipine."], True),
        (["d: Any medicines?", "p: Amlodipine.", "d: That is the cause."], False),
        (["d: Did you fall?", "p: No", "d: Then have it scanned."], False),
        (["d: 多久了？", "p: 三个月了", "d: 建议查肾功能。"], False),
        (["d: Did you fall? Is it red?"], False),
    ],
)
def test_an_answer_after_added_facts_is_not_self_contained(turns, expected):
    roles = {"d": "doctor", "p": "patient"}
    turns = [{"role": roles[turn[0]], "text": turn[3:]} for turn in turns]
    consultation = Consultation(consultation_id="1", question=QUESTION, turns=turns)
    assert is_self_contained(consultation) == expected
