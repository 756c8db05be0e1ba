import pytest
from hypothesis import given
from hypothesis import strategies as st

from medroute_core.matching.differences import MAX_DIFFERENCES
from medroute_core.matching.exact_checks import cites_unstated_weight, compare_terms
from medroute_core.matching.terms import MAX_PARSED_CHARACTERS, ParsedQuestion

DRUG_NAMES = {
    "warfarin": "warfarin",
    "coumadin": "warfarin",
    "aspirin": "aspirin",
    "folic acid": "folic acid",
}


def compare_texts(first, second):
    return compare_terms(ParsedQuestion(first, DRUG_NAMES), ParsedQuestion(second, DRUG_NAMES))


def is_same_text(first, second):
    return ParsedQuestion(first, {}).canonical_tokens == ParsedQuestion(second, {}).canonical_tokens


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Is 5 mg safe?", "Is 50 mg safe?", ["amount"]),
        ("Is 5 mg safe?", "Is .5 mg safe?", ["amount"]),
        ("Is 50 mg safe?", "Is 50 mcg safe?", ["amount"]),
        ("My glucose is 5", "My glucose is 15", ["amount"]),
        ("Take it once a day?", "Take it twice a day?", ["amount"]),
        ("A cough for two days", "A cough for two months", ["duration"]),
        ("Fever at 6 months old", "Fever at 6 years old", ["age"]),
        ("I am 43 years old", "I am 51 years old", ["age"]),
        ("Is warfarin safe?", "Is aspirin safe?", ["drug"]),
        ("Is folic acid safe?", "Is aspirin safe?", ["drug"]),
        ("I feel 😀 on it", "I feel 🤮 on it", ["detail"]),
        ("The test was ➕", "The test was", ["detail"]),
        ("My count is > normal", "My count is < normal", ["detail"]),
        ("吃5毫克可以吗", "吃五十毫克可以吗", ["amount"]),
        ("咳嗽三天了", "咳嗽三个月了", ["duration"]),
        ("Is 1 g safe?", "Is 1000 mg safe?", []),
        ("A cough for two weeks", "A cough for 14 days", []),
        ("A cough for a month", "A cough for 4 weeks", []),
        ("Is warfarin safe?", "Is Coumadin safe?", []),
        ("Is warfarin safe?", "Is 5 mg of warfarin with aspirin safe?", []),
        ("Which one of 2 is best?", "Which of 2 is best?", []),
        ("一直咳嗽三天了", "咳嗽3天了", []),
    ],
)
def test_a_conflict_needs_a_different_value_in_each_question(first, second, expected):
    assert compare_texts(first, second).conflicts == expected
    assert compare_texts(second, first).conflicts == expected


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("How much paracetamol?", "At 30 kg give 450 mg", True),
        ("退烧药怎么吃", "孩子60斤，每次450毫克", True),
        ("How much paracetamol at 66 lb?", "At 30 kg give 450 mg", False),
        ("How much paracetamol?", "Give 15 mg/kg, and at most 1 g", False),
    ],
)
def test_an_answer_must_not_cite_a_weight_that_the_question_lacks(question, answer, expected):
    assert cites_unstated_weight(ParsedQuestion(question, {}), answer) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            "Is 50 mg not safe for the liver?",
            "Is 5 mg safe?",
            (["50 mg", "not", "liver"], ["5 mg"]),
        ),
        ("I'm 43. Is HRT safe?", "I'm 51. Is HRT safe?", (["43"], ["51"])),
        ("My son has a rash", "My daughter has a rash", (["son"], ["daughter"])),
        ("我儿子发烧了", "我女儿发烧了", (["儿子"], ["女儿"])),
        ("Is my HbA1c normal?", "Is my B12 normal?", (["HbA1c"], ["B12"])),
        ("Can I drink on it?", "Is drinking on it safe?", ([], ["safe"])),
        ("Is folic acid safe?", "Is acid safe?", (["folic acid"], [])),
        ("I forgot last night's dose", "I forgot the dose", (["last night"], [])),
        ("Sorry, I really wonder why [name] snores", "Why snore?", ([], [])),
    ],
)
def test_differences_are_whole_content_words_that_the_other_question_lacks(first, second, expected):
    differences = compare_texts(first, second).differences
    assert (differences.query, differences.match) == expected


def test_a_long_question_lists_its_clinical_differences_first():
    query = (
        "Sorry for the long story. We drove home from a lovely weekend at the seaside, and in the "
        "evening my daughter had palpitations. She takes warfarin, 10 mg."
    )
    differences = compare_texts(query, "My son takes 5 mg of aspirin").differences
    assert differences.query[:4] == ["warfarin", "10 mg", "daughter", "palpitations"]
    assert len(differences.query) == MAX_DIFFERENCES


def test_the_parsing_limit_creates_no_difference():
    padding = "it is " * MAX_PARSED_CHARACTERS
    query = f"{padding[: MAX_PARSED_CHARACTERS - 4]} hours after I drink"
    differences = compare_texts(query, "Is it hours after drinking?").differences
    assert (differences.query, differences.match) == ([], [])


@given(st.text(), st.text())
def test_differences_are_few_and_quoted_from_their_question(first, second):
    differences = compare_texts(first, second).differences.query
    assert len(differences) <= MAX_DIFFERENCES
    assert all(text in ParsedQuestion(first, {}).text for text in differences)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can’t take 10 mg, why?", True),
        ("Hello doctor, I can't take 10mg, why? Thanks!", True),
        ("i can't ta\u200bke\u00a0１０ mg ,why", True),
        ("I can take 10 mg, why?", False),
        ("I can't take 1.0 mg, why?", False),
        ("I can't take 1 0 mg, why?", False),
        ("I can't take -10 mg, why?", False),
        ("I can't take 10 mg 🤮, why?", False),
    ],
)
def test_the_same_text_may_differ_only_in_typing(text, expected):
    assert is_same_text("I can't take 10 mg, why?", text) == expected


@given(st.text(), st.text())
def test_conflicts_are_symmetric_and_absent_from_identical_texts(first, second):
    assert compare_texts(first, second).conflicts == compare_texts(second, first).conflicts
    assert compare_texts(first, first) == compare_texts("", "")


@given(st.integers(1, 999), st.integers(1, 999), st.sampled_from(["mg", "ml", "days", "毫克"]))
def test_any_two_different_numbers_conflict(first, second, unit):
    conflicts = compare_texts(f"Is {first} {unit} ok?", f"Is {second}{unit} ok?").conflicts
    assert bool(conflicts) == (first != second)
