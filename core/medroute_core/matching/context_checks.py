"""Whether a consultation's answer rests on its question alone."""

import re

from medroute_core.schemas.records import Consultation
from medroute_core.text.greetings import remove_greetings
from medroute_core.text.normalization import hash_question, normalize_text

_ACKNOWLEDGEMENT = re.compile(
    r"\b(?:ok(?:ay)?|great|got it|i see|will do|understood|bye)\b|好的?|明白了?|知道了|嗯|再见|\W",
    re.I,
)
_ONLY_QUESTIONS = re.compile(r"(?:[^.!?。]*\?)+")
_MAX_ANSWER_CHARACTERS = 1000


def is_self_contained(consultation: Consultation) -> bool:
    """Return False if the patient added facts before the answer, or the doctor only asked."""
    turns = list(consultation.turns)
    answer_texts = {turn.text for turn in turns if turn.role == "doctor"}
    if consultation.answer:
        answer_texts &= {consultation.answer}
    while (
        (answer_texts or not consultation.answer) and turns and turns[-1].text not in answer_texts
    ):
        turns.pop()  # What follows the answer is not its basis.
    question_hash = hash_question(consultation.question)
    follow_ups = (
        turn.text
        for turn in turns
        if turn.role != "doctor" and hash_question(turn.text) != question_hash
    )
    if any(_ACKNOWLEDGEMENT.sub("", remove_greetings(text)) for text in follow_ups):
        return False
    answer = consultation.full_answer[:_MAX_ANSWER_CHARACTERS]
    has_question = "?" in normalize_text(answer)
    return not (has_question and _ONLY_QUESTIONS.fullmatch(remove_greetings(answer)))
