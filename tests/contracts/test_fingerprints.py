"""Digests that stores and snapshots contain. A change silently undoes erasures and feedback."""

import numpy as np
import pytest

from medroute_core.inference.encoder import PROBE_TEXT
from medroute_core.routing.tfidf import count_terms
from medroute_core.text.greetings import compute_fingerprint
from medroute_core.text.normalization import hash_question, normalize_text
from medroute_index.building.vector_cache import VectorCache
from medroute_index.store.feedback import compute_feedback_id
from medroute_index.store.tables import StoreState

ENGLISH_DIGEST = "0902310c246b21371c7a8b4428a1b56b"
CHINESE_DIGEST = "788d31b189c3c5db7769dca6a7320a70"
# At least one phrase for each branch of the greeting patterns.
ENGLISH_GREETINGS = """
    Hi | Hello doctors | Hey there, guys | Dear Dr | Greetings all | Good morning team
    | Good afternoon sir | Good evening madam | Good day folks | Hi everyone | Hello everybody
    | Hi docs | Many thanks | Thank you so much | Thank u very much | Thanx a lot | Thx in advance
    | Cheers | Thank you kindly doctor | Thanks for your time | Thanks for the help
    | Thanks for any advice | Thanks for your answers | Thanks for the reply | Thanks for reading
    | Thanks for any replies | Please | Pls help | Plz advise me | Kindly reply | Please respond
    | Please answer us | Please tell me | Any help is appreciated | Your advice would be welcome
    | Any replies are much appreciated | Any thoughts will be greatly appreciated
    | Any input really appreciated | Your reply appreciated | I'd be so grateful for any help
    | I’d appreciate some advice | I would be very grateful if someone could help
    | I would really appreciate it if you can answer | Id appreciate it if anyone could reply
    | Hope someone can help | Hoping you can help | Can someone help me | Can anyone help
    | Sorry to bother you | Sorry if this has been asked before | Sorry if this was asked before
    | Kind regards | Best wishes | Warm regards | God bless you all | Quick question
    | [name] | [phone] | [email] | [id]
"""
CHINESE_GREETINGS = """
    你好 您好 你们好 大家好 医生您好 您好大夫 各位专家们你好 好心的主任你好 尊敬的教授您好
    早上好 老师上午好 各位下午好 大家晚上好 新年好 医生好 谢谢 非常感谢您 十分感谢大家 万分感谢各位
    先谢过了 多谢医生的解答 跪谢 拜谢啦 拜托了 有劳 辛苦了 辛苦您 谢谢你的回答 感谢回复 谢谢您的帮助
    麻烦您解答一下 请医生帮忙回答 求大家指点 希望各位给予回复 请你帮帮忙 麻烦你了 请问 我想请教一下
    想咨询下 麻烦问一下您 冒昧请问医生 打扰了 打扰您一下 不好意思 感激不尽 不胜感激 在线等 急急急
    求助 求解答 祝您工作顺利 祝你身体健康 祝生活愉快
"""


@pytest.mark.parametrize(
    ("question", "greetings", "expected"),
    [
        ("Is 1.5 mg safe?", ENGLISH_GREETINGS.split("|"), ENGLISH_DIGEST),
        ("布洛芬能吃吗？", CHINESE_GREETINGS.split(), CHINESE_DIGEST),
    ],
    ids=["english", "chinese"],
)
def test_a_greeting_does_not_change_the_fingerprint(question, greetings, expected):
    digests = {text: compute_fingerprint(f"{text.strip()}, {question}").hex() for text in greetings}
    assert digests == dict.fromkeys(greetings, expected)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Dose: 1,000 mg at 8:30; ok~", "5432893b165a2705cfe77aec0b654a91"),
        ("头痛、发烧，怎么办。", "3c29c7dfe1ab1bf6f82cb310d4cca309"),
        ("Thanks!", "0e5b2068c71c466ed20cb34f01cc6431"),
        ("I can’t sleep 😢", "9e27b7ef91b42a171ff57cce355af73c"),
        ("[name] [phone] [email] [id] [image] rash", "ede9b110d42cab985ad4e19f3076f282"),
        ("Thanks to my pills I sleep", "f6489ba3df5d73281e766f715696e37c"),
        ("Please help me sleep", "b7a54d97019e67accd447ed44bb7e875"),
        ("hi-dose statins", "cd5d386a774f85c0876c1d95641205b4"),
        ("Morning sickness again", "22cbbece9b1e8f04156423acbe6db554"),
        ("Morning all, does it hurt", "9fdc127b264f128ff07d898a8044e35b"),
        ("早上好多痰", "3e359704aad0e9b8a0e9d88aaa3974ae"),
        ("工作辛苦头痛", "43efa45e4f59901fc4bd21c15cc22a29"),
        ("Can anyone help me sleep", "0290d5d89c17bb8c04c7cdfca5e56dcf"),
    ],
)
def test_fingerprints_are_stable(question, expected):
    assert compute_fingerprint(question).hex() == expected


@pytest.mark.parametrize(
    ("question", "normalized", "expected"),
    [
        ("Is 1.5 mg safe?", "is 1.5 mg safe?", ENGLISH_DIGEST),
        ("ＩＳ  it Safe。", "is it safe。", "c2c4bf754080f0d8daaab22f2cc4ebd8"),
        ("Straße", "strasse", "c217f08dbe6f30f5dd6cdbc76933cb7c"),
        ("布洛芬能吃吗？", "布洛芬能吃吗?", CHINESE_DIGEST),
        ("Is it  safe? No!", "is it safe? no!", "8539820ff135b0c0f129cfc8a5feb36b"),
    ],
)
def test_question_hashes_are_stable(question, normalized, expected):
    assert (normalize_text(question), hash_question(question).hex()) == (normalized, expected)


def test_feedback_ids_are_stable_and_symmetric():
    state, first, second = StoreState("0123456789abcdef"), b"a" * 16, b"b" * 16
    assert compute_feedback_id(state, first, second) == "f1ea9cae71c977a88b05a397f"
    assert compute_feedback_id(state, second, first) == "f1ea9cae71c977a88b05a397f"
    assert compute_feedback_id(state, first, None) == "f3916b15a1bfbf6906ee8b6da"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Knee swelling 2",
            [450215437, 1307112756, 1956096476, 2651685397, 2720308529, 2860008193],
        ),
        ("头痛 a", [171002150, 573970354, 1443874081, 3904355907, 4269577448]),
    ],
)
def test_term_hashes_are_stable(text, expected):
    assert count_terms(text)[0].tolist() == expected


def test_the_int8_probe_text_is_stable():
    assert PROBE_TEXT == (
        "My son has had a fever of 39 for two days and a rash on his chest. What should I do?"
    )


def test_the_vector_cache_record_format_is_stable(tmp_path):
    path = tmp_path / "vectors.bin"
    cache = VectorCache(path, 2, lambda _: [(0, np.array([[1, 0.5]], np.float32))])
    cache.get_or_encode(["knee"], "Encoding")
    assert path.read_bytes().hex() == "18791855bec580b15c63a6fdaf2020180000803f0000003f2483f2f2"
