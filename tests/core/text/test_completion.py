import pytest

from medroute_core.text.completion import WordCompleter

COMPLETER = WordCompleter.from_questions(["Is a migraine serious?", "Does fibromyalgia hurt?"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Do I have fibromy", "Do I have fibromyalgia"),
        ("Is it a Migr", "Is it a Migraine"),  # The forum's word, and not "migration".
        ("Am I pregna", "Am I pregnant"),
        ("Is it a migr ", "Is it a migr "),
        ("Does it hurt my ear", "Does it hurt my ear"),
        ("zzqxv", "zzqxv"),
        ("头痛怎么", "头痛怎么"),
    ],
)
def test_only_an_unfinished_last_word_is_completed(query, expected):
    assert COMPLETER.complete_query(query) == expected
