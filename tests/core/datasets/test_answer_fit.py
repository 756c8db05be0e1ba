import pytest

from medroute_core.datasets.answer_fit import AnswerFit
from medroute_core.datasets.forum import ForumDataset
from medroute_core.schemas.records import Consultation
from support import SAMPLE_DIRECTORY

ENGLISH_ROWS = [
    (row.question, row.answer) for row in ForumDataset(SAMPLE_DIRECTORY).iter_consultations()
]
CHINESE_ROWS = [
    (f"最近{symptom}怎么办", f"{symptom}一般不严重，注意休息")
    for symptom in "头痛 咳嗽 发烧 失眠 腹泻 耳鸣 牙疼 鼻塞 心慌 便秘 脱发 湿疹".split()
]


def measure_fit(rows, shift=0):
    answer_fit = AnswerFit()
    for index, (question, _) in enumerate(rows):
        answer = rows[(index + shift) % len(rows)][1]
        answer_fit.add_consultation(
            Consultation(consultation_id=index, question=question, answer=answer)
        )
    return answer_fit


@pytest.mark.parametrize("answer_count", [1, 3])
@pytest.mark.parametrize("rows", [ENGLISH_ROWS, CHINESE_ROWS], ids=["english", "chinese"])
def test_only_shifted_answers_fail(rows, answer_count):
    rows = [row for row in rows for _ in range(answer_count)]
    assert measure_fit(rows).find_failure(None) is None
    for shift in (1, -1):
        assert "shifted" in measure_fit(rows, shift).find_failure(None)


def test_unrelated_answers_fail_against_the_previous_rate():
    previous_rate = measure_fit(ENGLISH_ROWS).rate
    assert measure_fit(ENGLISH_ROWS[20:]).find_failure(previous_rate) is None
    assert "previously" in measure_fit(ENGLISH_ROWS, shift=100).find_failure(previous_rate)


def test_too_few_answers_give_no_rate():
    answer_fit = measure_fit(ENGLISH_ROWS[:5], shift=1)
    assert (answer_fit.rate, answer_fit.find_failure(0.9)) == (None, None)
