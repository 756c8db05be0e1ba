import pytest
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute_core.privacy.masker import Masker
from support import (
    find_files_containing,
    make_sentinel_consultation,
    read_sample_rows,
    run_cli,
)

mask_text = Masker().mask_text


@pytest.mark.parametrize(
    ("prefix", "personal_data", "suffix", "kind"),
    [
        *(
            ("It hurts. ", number, ", any time.", "phone")
            for number in (
                "(415) 555-0132",
                "415-555-0132",
                "123-456-7890",
                "415.555.0132",
                "4155550132",
                "+1 415 555 0132",
                "+44 7700 900123",
                "+44 (0)20 7946 0958",
                "07700 900123",
                "020 7946 0958",
                "0412 345 678",
                "06 12 34 56 78",
                "98765 43210",
                "415-555-0132x41586",
                "001-415-555-0132 ext. 7",
                "0479.294.782",
            )
        ),
        ("Call me on ", "555-0132", " after 5", "phone"),
        ("I rang the hotline. My number is ", "415 555 0132", "", "phone"),
        ("发烧三天，电话", "13812345678", "谢谢", "phone"),
        ("有事打", "138 1234 5678", "。", "phone"),
        ("联系", "１３８１２３４５６７８", "", "phone"),
        ("座机：", "010-66778899", "，", "phone"),
        ("Write to ", "Jo.Bloggs+x@mail.example.co.uk", ".", "email"),
        ("", "jo (at) example (dot) com", " please", "email"),
        ("邮箱", "12345678@qq.com", "谢谢", "email"),
        ("Mail ", "josé.müller@exämple.org", " today", "email"),
        ("Mail ", "jo\\_b%40example.org", "", "email"),
        ("I was born on ", "3 March 1984", " and cough", "date"),
        ("DOB: ", "04/12/1979", ", 80 kg", "date"),
        ("孩子", "2021年3月5日", "出生，发烧", "date"),
        ("See ", "https://www.facebook.com/jo.b.77", ".", "link"),
        ("See ", "forum.example.org/u/jo_b", " too", "link"),
        ("My Instagram is ", "@sunnyjo", ", thanks", "handle"),
        ("Ask ", "@jo_b77", " about it", "handle"),
        ("I live at ", "12 Elm Street, Springfield, IL 62704", " and I cough", "address"),
        ("我住在", "北京市海淀区学院路30号", "，头疼", "address"),
        ("Last night I asked ", "Ann", " to drive me.", "name"),
        ("SSN ", "078-05-1120", ".", "id"),
        ("My MRN is ", "A12345", ", thanks", "id"),
        ("Medical record number: ", "00482913", " and I take 5 mg", "id"),
        ("NHS number ", "943 476 5919", ".", "id"),
        ("Patient ID #", "PT-20931", "", "id"),
        ("身份证", "11010519491231002X", "，男", "id"),
        ("住院号：", "2024001234", "，血糖7.8", "id"),
        ("病历号是", "B778812", "。", "id"),
        ("加我微信", "lily_1990", "。", "id"),
        ("Hi, my name is ", "Oluwaseun Adeyemi", " and I have asthma", "name"),
        ("my name is ", "john smith", " and i am 34", "name"),
        ("My name is ", "Will", ". Will it heal?", "name"),
        ("Hello doctor, I'm ", "Sarah", ", 34, with a cough", "name"),
        ("I am ", "Mark", ", 45.", "name"),
        ("My son ", "Oliver", " is 4", "name"),
        ("患者", "张三", "，男，45岁", "name"),
        ("你好", "小王", "，每天吃2片", "name"),
        ("", "王", "阿姨，您的血糖偏高", "name"),
        ("I am ", "Tendai", " from Leeds", "name"),
        ("This is ", "Maria Garcia", ". My son is ill", "name"),
        ("Hi ", "Hope", ", rest is best.", "name"),
        ("Hello, ", "Peter", ". Take 5 mg.", "name"),
        ("Dear Mrs. ", "O'Brien", ",\nStop the tablets.", "name"),
        ("Dear Dr ", "Patel", ", is it safe?", "name"),
        ("Is it safe?\nThanks,\n", "Zanele", "", "name"),
        ("Is it safe?\nBest,\n", "Ann Long", "", "name"),
        ("My name is ", "Ann White", " and I cough", "name"),
        ("Dear Mrs. ", "McCoy", ", it is safe.", "name"),
        ("Hello, ", "Gillian", ". Take 5 mg.", "name"),
        ("Good morning, ", "Austin", " here.", "name"),
        ("hi i am ", "kritika agrawal", ", 42 years old", "name"),
        ("hi ", "yolanda", ", rest is best", "name"),
        ("患者", "刘军", "，男，45岁", "name"),
        ("医生您好，我叫", "张伟", "，今年35岁", "name"),
        ("我叫", "欧阳小明", "今年8岁", "name"),
        ("我是", "李秀英", "，头疼三天", "name"),
        ("姓名：", "买买提", " 年龄30", "name"),
        ("", "王", "女士您好，建议复查", "name"),
        ("您好，", "陈建国", "先生，请停药", "name"),
        ("", "刘芳", "，你好！", "name"),
    ],
)
def test_only_the_personal_data_span_is_masked(prefix, personal_data, suffix, kind):
    assert mask_text(f"{prefix}{personal_data}{suffix}") == f"{prefix}[{kind}]{suffix}"


@pytest.mark.parametrize(
    "text",
    [
        "Take 250 500 1000 mg, or 50000 IU weekly; 1,200,000 units; 0.125 mg",
        "The dose went 250-500-1000 over a month, and BP is 120/80, 135/85",
        "Glucose was 120 135 142 118, platelets 250000, viral load 1700000000",
        "HBV DNA 2345678901 IU/mL, WBC 11.2 x10^9/L, hCG 125000",
        "Seen on 2026-03-31, 31/03/2026, 03-31-2026, 01.02.2026 10:30, 20260331 and 202603311030",
        "Call on 2026-03-31 if no better. Red cell 4500000 per µL. From 2019-2023.",
        "Call 911, 999, 112 or 988, text 741741, or ring Samaritans on 116 123",
        "Call 1-800-273-8255, (800) 222-1222, 18002738255 or 0800 58 58 58 or 0300 123 3393",
        "The county's crisis line is open all night at 415-555-0199",
        "请拨打120，或心理援助热线400-161-9995、010-82951332、12356",
        "血小板125×10^9/L，HCG 13812.5，2026年3月31日，每次0.25g，乙肝DNA 1.38E+07",
        "I am Diabetic. I'm Asian and I am Pregnant. This is Crohn's. I'm HIV positive, I am OK.",
        "Hi Doctor, hello everyone. Hi, Ibuprofen is safe. Hello, Welcome. Dear Sir, Hi I am ill",
        "Take Tylenol@night. It is called Zyrtec. Thanks, Metformin helped. Hi, Yes, it can.",
        "我是高血压，我是白血病。我是高中生，我叫了救护车，我叫他去。你好，黄疸。患者高烧，本人白带多。",
        "Thank you. Xeljanz?",
        "I am HbAS, is it safe? I am HbSS. I am RhD negative. I am Haemophiliac, can I fly?",
        "My Wells score is 3, and I have Hashimoto's. He was born at 32 weeks, on Keppra.",
        "Take it @8pm or @ night. See https://www.nhs.uk/conditions/gout/ for the dose: two.",
        "The number for Medicare is 1-800-MEDICARE (1-800-633-4227)",
        "What is the best Xeljanz (tofacitinib) dose? Which is best, Rinvoq 15 or 30?",
        "hi i am pregnat, 25 years old. i am very dizy, 42. I am Nigerian, 30. Hi, New here.",
        "Hi, Will it heal? Hello, Hope you are well. My son Vomits. 患者安静，本人周三。",
        "医生您好，主任医师你好。您好，马上去医院。这药名叫阿司匹林。",
    ],
)
def test_doses_dates_lab_values_public_numbers_and_other_words_are_not_masked(text):
    assert mask_text(text) == text


def test_a_name_introduced_in_one_text_is_masked_in_all_texts_of_the_consultation():
    texts = ["I'm Tendai, and my name is Tendai Parkinson", "Tendai, it is Parkinson's disease"]
    assert [masked.text for masked in Masker().mask_texts(texts)] == [
        "I'm [name], and my name is [name]",
        "[name], it is Parkinson's disease",
    ]


@given(
    st.floats(0, 1e7).map(lambda number: f"{number:.2f}") | st.integers(0, 10**12).map(str),
    st.sampled_from([" mg", "mg", " IU/mL", " units", "毫克", "%", " copies/mL"]),
    st.sampled_from(["", "Take ", "Call ", "ID ", "电话", "+"]),
)
def test_a_number_with_a_unit_is_never_masked(number, unit, prefix):
    assert mask_text(text := f"{prefix}{number}{unit}") == text


@given(
    st.lists(
        st.sampled_from(["Hi ", "I'm ", "İß", "Ann", "我叫王", "@", "1", "555-", "０"]) | st.text()
    )
)
def test_unmasked_output_is_a_subsequence_of_any_input(parts):
    text = "".join(parts).replace("[", "")
    remaining_characters = iter(text)
    unmasked_text = "".join(part.split("]", 1)[-1] for part in f"]{mask_text(text)}".split("["))
    assert all(character in remaining_characters for character in unmasked_text)


def test_an_index_contains_no_personal_data_and_still_matches_the_question(deployment):
    query_text = "Can bright light trigger a migraine?"
    question = f"Hi, I'm Tendai Moyo. {query_text} 415-555-0132"
    advice = "bright light is a common trigger of migraine, and tinted glasses often help."
    answer = f"Hello Tendai, {advice} For a leaflet: (415) 555 0100 or +1 415 555 0177."
    turns = [{"role": "doctor", "text": "Mail doc@example.org"}]
    deployment.consultations.append(
        make_sentinel_consultation("personal", question=question, answer=answer, turns=turns)
    )
    arguments = deployment.get_build_arguments()
    result = run_cli(*arguments, env={"MEDROUTE_OWN_CONTACTS": "+1 415-555-0100, 120"})
    assert result.returncode == 0, result.stderr
    for personal_data in ("Tendai", "555-0132", "555 0177", "doc@example"):
        assert not find_files_containing(personal_data, deployment.home)
    for query in (question, f"Hi, I'm Sarah Jones. {query_text} 07700 900123"):
        match = medroute.Engine(deployment.home).similar(query).matches[0]
        assert (match.consultation_id, match.duplicate) == ("personal", True)
    assert match.answer == f"Hello [name], {advice} For a leaflet: (415) 555 0100 or [phone]."
    engine = medroute.Engine(deployment.home)
    for query in ("What usually triggers a migraine?", "I can't breathe."):
        signed_query = f"Hi, I'm Tendai Moyo. {query} 415-555-0132"
        assert engine.recommend(signed_query).urgent == engine.recommend(query).urgent

    assert run_cli(*arguments, env={"MEDROUTE_MASK": "false"}).returncode == 0
    assert medroute.Engine(deployment.home).similar(question).matches[0].answer == answer


def test_masking_changes_under_half_a_percent_of_texts_that_name_no_person():
    texts = [row[field] for row in read_sample_rows()[1] for field in ("question", "answer")]
    assert sum(mask_text(text) != text for text in texts) < 0.005 * len(texts)


def test_questions_that_differ_only_in_a_masked_word_are_not_duplicates(deployment):
    template = "I am {}, can bright light trigger a migraine?"
    answer = "Bright light is a common trigger of migraine, and tinted glasses often help."
    row = {"consultation_id": "masked", "question": template.format("Sarah"), "answer": answer}
    deployment.consultations.append(row)
    deployment.build_index()
    engine = medroute.Engine(deployment.home)
    own, other = (engine.similar(template.format(name)).matches[0] for name in ("Sarah", "Maria"))
    assert (own.question, own.verdict) == (template.format("[name]"), "duplicate")
    assert (other.verdict, other.cautions) == ("likely", ["masked_detail"])
