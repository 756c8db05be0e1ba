import pytest

from medroute_core.routing.histories import (
    MAX_HISTORY_CONSULTATIONS,
    HistoryEntry,
    collect_histories,
    format_dialogue,
)
from medroute_core.routing.tfidf import TfidfModel
from medroute_core.schemas.records import Consultation, Doctor


def make_consultation(consultation_id, doctor_id="a", **fields):
    return Consultation(
        consultation_id=consultation_id, question="q", doctor_id=doctor_id, **fields
    )


def test_a_history_keeps_the_newest_consultations_and_counts_them_all():
    rows = [make_consultation(number) for number in range(MAX_HISTORY_CONSULTATIONS + 5)]
    (history,) = collect_histories([Doctor(doctor_id="a")], rows)
    assert history.consultations == [HistoryEntry.from_consultation(row) for row in rows[:4:-1]]
    assert history.consultation_count == len(rows)


def test_activity_has_a_half_life_of_180_days():
    rows = [make_consultation(0, "old", asked_at="2026-01-01")]
    rows += [make_consultation(number, "new", asked_at="2026-06-30") for number in (1, 2)]
    old, new = collect_histories([Doctor(doctor_id="old"), Doctor(doctor_id="new")], rows)
    assert (old.activity, new.activity) == pytest.approx((0.5, 2))


def test_turns_join_in_order_and_only_replies_lose_stop_words():
    turns = [
        ("patient", "Is the rash 我的"),
        ("doctor", "The other one"),
        ("patient", "红的 a-fib"),
    ]
    consultation = Consultation(
        consultation_id=1,
        question="Is the rash 我的",
        turns=[{"role": role, "text": text} for role, text in turns],
    )
    dialogue = format_dialogue(HistoryEntry.from_consultation(consultation), ["the", "a", "的"])
    assert dialogue == "Is the rash 我的 other one 红 a-fib"


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["白内障手术", "前列腺炎"], "我有白内障"),
        (["my migraine", "my eczema"], "ＭＩＧＲＡＩＮＥＳ"),
    ],
)
def test_terms_match_without_a_segmenter_and_across_word_endings(texts, query):
    tfidf, _ = TfidfModel.fit_transform(texts)
    similarities = tfidf.transform_texts(texts) @ tfidf.transform_texts([query]).T
    related, unrelated = similarities.toarray()[:, 0]
    assert related > 0.3
    assert unrelated == 0
