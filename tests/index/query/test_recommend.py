import pytest
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute_core.errors import QueryError
from support import (
    HEADACHE_DOCTOR_ID,
    MIGRAINE_QUERY,
    PATIENT_TEXT_SENTINEL,
    read_sample_rows,
    write_forum,
)


def get_doctor_ids(recommendation):
    return [doctor.doctor_id for doctor in recommendation.doctors]


def build_engine(tmp_path, model, doctors, consultations):
    data_directory = write_forum(tmp_path / "data", doctors=doctors, consultations=consultations)
    medroute.build_index(data_directory, model, home=tmp_path / "home")
    return medroute.Engine(tmp_path / "home")


@pytest.mark.parametrize(
    ("question", "department"),
    [
        ("I have itchy red patches on my elbows that flake", "Dermatology"),
        ("My blood sugar is high every morning despite metformin", "Endocrinology"),
        ("I twisted my knee playing tennis and it is swollen", "Orthopaedics"),
        ("I feel hopeless and have lost interest in everything", "Psychiatry"),
    ],
)
def test_a_new_question_is_routed_to_the_expected_department(engine, question, department):
    recommendation = engine.recommend(question)
    assert recommendation.doctors[0].department == department
    assert not recommendation.needs_triage


def test_evidence_is_the_nearest_consultations_of_each_doctor(engine):
    rows_by_id = {row["consultation_id"]: row for row in read_sample_rows()[1]}
    recommendation = engine.recommend(MIGRAINE_QUERY)
    for doctor in recommendation.doctors:
        doctor_ids = {rows_by_id[item.consultation_id]["doctor_id"] for item in doctor.evidence}
        assert doctor_ids == {doctor.doctor_id}
    nearest = recommendation.doctors[0].evidence[0]
    assert rows_by_id[nearest.consultation_id]["question"] == MIGRAINE_QUERY
    assert nearest.similarity == 1


@pytest.mark.parametrize(
    "text",
    [
        "xkcdq wvrtz ppplm",
        "?!?!",
        "Which bus goes to the museum?",
        "How do I bake sourdough?",
        "头疼",
    ],
)
def test_gibberish_off_topic_and_out_of_vocabulary_text_need_triage(engine, text):
    recommendation = engine.recommend(text)
    assert recommendation.needs_triage
    assert recommendation.doctors[0].score < 0.3


def test_a_filter_changes_the_listed_doctors_but_not_their_scores(engine):
    unfiltered = engine.recommend(MIGRAINE_QUERY, 100)
    scores = {doctor.doctor_id: doctor.score for doctor in unfiltered.doctors}
    recommendation = engine.recommend(
        MIGRAINE_QUERY, 100, " neurology", [HEADACHE_DOCTOR_ID, "nobody"]
    )
    assert sorted(get_doctor_ids(recommendation)) == ["d14", "d15"]
    expected = [scores[doctor_id] for doctor_id in get_doctor_ids(recommendation)]
    assert [doctor.score for doctor in recommendation.doctors] == pytest.approx(expected, abs=1e-4)


def test_the_wrong_department_or_no_eligible_doctor_needs_triage(engine):
    assert engine.recommend(MIGRAINE_QUERY, department="Orthopaedics").needs_triage
    all_ids = get_doctor_ids(engine.recommend(MIGRAINE_QUERY, 100))
    recommendation = engine.recommend(MIGRAINE_QUERY, exclude_doctor_ids=all_ids)
    assert (recommendation.doctors, recommendation.needs_triage) == ([], True)


def test_the_error_for_an_unknown_department_lists_the_known_departments(engine):
    with pytest.raises(QueryError, match="Cardiology, Dermatology") as exception_info:
        engine.recommend(MIGRAINE_QUERY, department=PATIENT_TEXT_SENTINEL)
    assert PATIENT_TEXT_SENTINEL not in str(exception_info.value)


def test_filters_apply_before_the_limit_of_100_candidates(tmp_path, model):
    doctors, consultations = read_sample_rows()
    extra_doctors = [
        {"doctor_id": f"x{index}", "profile": "Migraine and headache"} for index in range(120)
    ]
    engine = build_engine(tmp_path, model, doctors + extra_doctors, consultations)
    unfiltered = engine.recommend(MIGRAINE_QUERY, 100)
    assert not any(doctor.department == "Orthopaedics" for doctor in unfiltered.doctors)
    assert len(engine.recommend(MIGRAINE_QUERY, department="Orthopaedics").doctors) == 3
    top_ids = get_doctor_ids(engine.recommend(MIGRAINE_QUERY, 100))
    assert len(engine.recommend(MIGRAINE_QUERY, 100, exclude_doctor_ids=top_ids).doctors) == 44


def test_doctors_added_after_training_are_ranked_from_a_profile_or_a_history(tmp_path, model):
    doctors, consultations = read_sample_rows()
    doctors += [
        {"doctor_id": "eyes", "profile": "Ophthalmologist: cataract, glaucoma and blurred vision."},
        {"doctor_id": "teeth"},
        {"doctor_id": "unknown"},
    ]
    dental_questions = [
        "My tooth aches when I chew",
        "My gums bleed",
        "A filling fell out of my molar",
    ]
    consultations += [
        {"consultation_id": question, "question": question, "doctor_id": "teeth"}
        for question in dental_questions
    ]
    engine = build_engine(tmp_path, model, doctors, consultations)
    assert get_doctor_ids(engine.recommend("Do I need surgery for my cataract?"))[0] == "eyes"
    assert get_doctor_ids(engine.recommend("I have a cracked tooth and sore gums"))[0] == "teeth"
    assert get_doctor_ids(engine.recommend(MIGRAINE_QUERY))[0] == HEADACHE_DOCTOR_ID


def test_the_most_active_generalist_does_not_outrank_a_specialist(tmp_path, model):
    doctors, consultations = read_sample_rows()
    doctors.append({"doctor_id": "all", "profile": "General practitioner who sees everything."})
    duplicate_rows = [
        {**row, "consultation_id": f"g{index}", "doctor_id": "all"}
        for index, row in enumerate(consultations)
    ]
    engine = build_engine(tmp_path, model, doctors, consultations + duplicate_rows)
    recommendation = engine.recommend("My migraines come every week now")
    assert get_doctor_ids(recommendation)[0] == HEADACHE_DOCTOR_ID


def test_inactive_and_unlisted_doctors_are_excluded_but_their_answers_are_searchable(
    tmp_path, model
):
    doctors, consultations = read_sample_rows()
    doctors = [{**row, "active": row["doctor_id"] != HEADACHE_DOCTOR_ID} for row in doctors[1:]]
    engine = build_engine(tmp_path, model, doctors, consultations)
    assert set(get_doctor_ids(engine.recommend(MIGRAINE_QUERY, 100))) == {
        f"d{number:02}" for number in range(2, 25) if number != 13
    }
    assert engine.similar(MIGRAINE_QUERY).matches[0].doctor_id == HEADACHE_DOCTOR_ID


@given(st.text(st.characters(codec="utf-8"), max_size=80), st.integers(1, 100))
def test_any_text_gets_distinct_doctors_with_descending_probabilities(engine, text, top_k):
    recommendation = engine.recommend(f"a{text}", top_k)
    scores = [doctor.score for doctor in recommendation.doctors]
    assert len(set(get_doctor_ids(recommendation))) == min(top_k, 24)
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] <= scores[0] <= 1


def test_a_query_over_the_token_limit_is_flagged_as_truncated(engine):
    assert engine.recommend("headache " * 400).truncated
    assert not engine.recommend("headache").truncated
