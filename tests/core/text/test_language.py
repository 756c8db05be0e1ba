import pytest

from medroute_core.text.language import identify_language


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Why does my knee hurt?", "english"),
        ("Am I pregnant?", "english"),
        ("metformin diarrhoea", "english"),
        ("120/80", "english"),
        ("做CT有辐射吗", "chinese"),
        ("Tengo dolor de pecho y no puedo respirar", "other"),
        ("Ich habe starke Brustschmerzen", "other"),
        ("У меня болит голова", "other"),
        ("頭痛がひどいです", "other"),
    ],
)
def test_a_query_is_english_unless_another_language_is_clear(text, expected):
    assert identify_language(text) == expected
